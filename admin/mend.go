package admin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/leveret-mq/leveret/internal/broker/management"
	"github.com/leveret-mq/leveret/internal/text"
)

// maxPattern keeps a pattern well within what the broker compiles.
const maxPattern = 4000

// mend works out the commands that exempt queues from the harmful keys of one
// policy. Only one policy applies to a queue, so each command puts a copy without
// those keys above it. The policy itself stays, for the queues that it is meant for.
type mend struct {
	vhost    string
	policy   *management.Policy
	patterns map[string][]string // By the definition that they are to get.
}

func newMend(vhost string, p *management.Policy) *mend {
	return &mend{vhost: vhost, policy: p, patterns: map[string][]string{}}
}

func (m *mend) exempt(q part, keys []string) {
	if len(keys) == 0 {
		return
	}
	kept := maps.Clone(m.policy.Definition)
	for _, key := range keys {
		delete(kept, key)
	}
	if len(kept) == 0 { // The broker takes no empty policy.
		kept["max-length-bytes"] = unlimited
	}
	definition, _ := json.Marshal(kept) // It came from JSON.
	m.patterns[string(definition)] = append(m.patterns[string(definition)], q.pattern)
}

func (m *mend) commands() string {
	verb := "set_policy"
	if m.policy.Operator {
		verb = "set_operator_policy"
	}
	var lines []string
	for definition, all := range m.patterns {
		for _, pattern := range alternatives(all) {
			id := sha256.Sum256([]byte(pattern))
			lines = append(lines, fmt.Sprintf("%s --apply-to queues --priority=%d leveret-%x %s %s",
				rabbitmqctl(verb, m.vhost), m.policy.Priority+1, id[:4], quote(pattern), quote(text.PrintableJSON([]byte(definition)))))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// alternatives joins patterns into as few as it can, each for whole names.
func alternatives(patterns []string) (joined []string) {
	slices.Sort(patterns)
	for patterns = slices.Compact(patterns); len(patterns) > 0; {
		n := 1
		for size := len(patterns[0]); n < len(patterns) && size+len(patterns[n]) < maxPattern; n++ {
			size += len(patterns[n]) + 1
		}
		joined, patterns = append(joined, "^("+strings.Join(patterns[:n], "|")+")$"), patterns[n:]
	}
	return joined
}

// patternOf returns a regular expression for a queue. For a level or a landing
// queue it matches all others too.
func (v *vhost) patternOf(name string) string {
	switch r, ours := ladderRole(v.prefix, name); {
	case ours && r == roleLevel:
		return literal(v.prefix) + levelPattern
	case ours && r == roleLanding:
		return literal(v.prefix+landingInfix) + "[^.]+"
	}
	return literal(name)
}

// literal returns a regular expression, in printable ASCII, for the bytes of s.
func literal(s string) string {
	var b strings.Builder
	for _, c := range []byte(regexp.QuoteMeta(s)) {
		if c < ' ' || c >= unicode.MaxASCII {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

func rabbitmqctl(verb, vhost string) string {
	return "rabbitmqctl " + verb + " --vhost=" + quote(vhost)
}

// quote makes s one word for a POSIX shell.
func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
