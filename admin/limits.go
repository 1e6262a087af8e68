package admin

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
)

const (
	maxQueues      = "max-queues"
	maxConnections = "max-connections"

	// What one more process with one more consumer takes.
	spareQueues, spareConnections = 10, 2
)

// limitFindings names each limit that is within a tenth of what is needed.
func (v *vhost) limitFindings() (findings []Finding) {
	raised := maps.Clone(v.limits) // The command replaces all of a vhost's limits.
	judge := func(key string, needed int, problem string) {
		if limit, set := v.limits.Number(key); set && limit >= 0 && float64(needed+needed/10) > limit {
			raised[key] = 2 * needed
			findings = append(findings, Finding{
				Risk: Blocks, Source: fmt.Sprintf("limits of vhost %q", v.name), Setting: fmt.Sprintf("%s: %v", key, v.limits[key]), Problem: problem,
			})
		}
	}
	needed := len(v.queues) + v.queuesToCome() + spareQueues
	judge(maxQueues, needed, fmt.Sprintf(
		"The vhost has %d queues and may need %d, since those for delays are made on first use. At the limit, delays and retries cannot be stored.",
		len(v.queues), needed))
	judge(maxConnections, v.connections+spareConnections, fmt.Sprintf(
		"The vhost has %d connections, and a process needs two. At the limit, one cannot start, or cannot store its retries.", v.connections))

	definition, _ := json.Marshal(raised) // It came from JSON.
	for i := range findings {
		findings[i].Fix = rabbitmqctl("set_vhost_limits", v.name) + " " + quote(string(definition))
	}
	return findings
}

// queuesToCome counts the levels that the ladder lacks, and a landing queue for
// each work queue that has none.
func (v *vhost) queuesToCome() (n int) {
	lacks := func(name string) {
		if _, exists := v.queues[name]; !exists {
			n++
		}
	}
	for k := range ladder.Levels {
		if lacks(ladder.LevelName(v.prefix, k)); k > 0 {
			lacks(ladder.LevelName(v.prefix+ladder.TripleSuffix, k-1))
		}
	}
	for name, r := range v.roles {
		if r == roleWork {
			lacks(ladder.LandingName(v.prefix, ladder.ToQueue(name)))
		}
	}
	return n
}
