package admin

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leveret-mq/leveret/internal/broker/ladder"
	"github.com/leveret-mq/leveret/internal/broker/management"
	"github.com/leveret-mq/leveret/internal/broker/topology"
	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// unmade returns the queues that are made on first use and do not exist yet. A
// policy must be found before the first delay, not after it has been lost.
func (v *vhost) unmade(policies matcher) (parts []part) {
	add := func(name string, r role) {
		if _, exists := v.queues[name]; exists {
			return
		}
		p := part{name: name, role: r, kind: "quorum", pattern: v.patternOf(name), arguments: management.Table{"x-overflow": "reject-publish"}}
		if r != roleErrors {
			p.arguments["x-dead-letter-strategy"] = "at-least-once"
		}
		p.policy, p.operatorPolicy = policies.pick(p, false), policies.pick(p, true)
		parts = append(parts, p)
	}
	for _, prefix := range ladder.Sets(v.prefix) {
		for k := range ladder.Levels {
			add(ladder.LevelName(prefix, k), roleLevel)
		}
	}
	add(v.prefix+ladder.UndeliverableSuffix, roleErrors)
	add(v.prefix+landingInfix+"*", roleLanding)
	for _, name := range slices.Sorted(maps.Keys(v.roles)) {
		if strings.HasSuffix(name, topology.HighRetrySuffix) && v.roles[name] == roleRetry && len(name) <= wire.MaxName {
			add(name, roleRetry)
		}
	}
	return parts
}

// notFor has the keys that keep a whole policy off a type of queue.
var notFor = map[string]*regexp.Regexp{
	"quorum":  regexp.MustCompile(`^(ha-.*|stream-.*|max-age|max-priority|queue-mode|queue-master-locator)$`),
	"classic": regexp.MustCompile(`^(max-in-memory-.*|stream-.*|max-age|delivery-limit|dead-letter-strategy|target-group-size)$`),
}

// matcher picks a policy as the broker will.
type matcher struct {
	policies []management.Policy
	patterns []*regexp.Regexp // An entry is nil for what only the broker can read, such as a look-ahead.
}

func newMatcher(policies []management.Policy) matcher {
	m := matcher{policies: policies}
	for _, p := range policies {
		pattern, _ := regexp.Compile(p.Pattern)
		m.patterns = append(m.patterns, pattern)
	}
	return m
}

// pick returns the policy that a queue would get, or nil if there
// is none or there is no telling.
func (m matcher) pick(q part, operator bool) *management.Policy {
	best, unfit := -1, notFor[q.kind]
	for i, p := range m.policies {
		applies := unfit != nil && p.Operator == operator && slices.Contains([]string{"all", "queues", q.kind + "_queues"}, p.ApplyTo) &&
			!slices.ContainsFunc(slices.Collect(maps.Keys(p.Definition)), unfit.MatchString)
		if applies && (m.patterns[i] == nil || m.patterns[i].MatchString(bytesAsRunes(q.name))) && (best < 0 || p.Priority > m.policies[best].Priority) {
			best = i
		}
	}
	if best < 0 || m.patterns[best] == nil {
		return nil
	}
	return &m.policies[best]
}

// bytesAsRunes lets a pattern match byte by byte, as the broker's do.
func bytesAsRunes(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}
