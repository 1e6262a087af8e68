package errorqueue

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

const (
	maxGroups     = 10_000
	maxGroupError = 300
	maskMark      = "#"
	otherErrors   = "(other errors)"
)

// Group is the messages that share a reason and a masked error.
type Group struct {
	Reason monitoring.Reason `json:"reason"`
	Error  string            `json:"error"` // Error has "#" for each number, id and mail address.
	Count  int               `json:"count"`
	First  time.Time         `json:"first,omitzero"` // First and Last are zero if no time is known.
	Last   time.Time         `json:"last,omitzero"`
}

// Summary groups messages by what went wrong. The zero value is empty and ready.
// Beyond 10,000 groups, new errors are counted as "(other errors)".
type Summary struct{ groups map[groupKey]*Group }

type groupKey struct {
	reason monitoring.Reason
	error  string
}

// Add counts a message.
func (s *Summary) Add(m Message) {
	if s.groups == nil {
		s.groups = map[groupKey]*Group{}
	}
	key := groupKey{m.Reason, text.Cut(mask(&m), maxGroupError)}
	if s.groups[key] == nil && len(s.groups) >= maxGroups {
		if key.error = otherErrors; !slices.Contains(Reasons(), key.reason) {
			key.reason = ReasonUnknown
		}
	}
	g := s.groups[key]
	if g == nil {
		g = &Group{Reason: key.reason, Error: key.error}
		s.groups[key] = g
	}
	g.Count++
	if m.ParkedAt.After(g.Last) {
		g.Last = m.ParkedAt
	}
	if g.First.IsZero() || !m.ParkedAt.IsZero() && m.ParkedAt.Before(g.First) {
		g.First = m.ParkedAt
	}
}

// Groups returns the groups, largest first.
func (s *Summary) Groups() []Group {
	groups := make([]Group, 0, len(s.groups))
	for _, g := range s.groups {
		groups = append(groups, *g)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Error, b.Error))
	})
	return groups
}

var (
	word = regexp.MustCompile(`[\w.+-]+@[\w.-]*\w|[\wµ]+(?:-\w+)*`)
	// A random id can be without a digit: one in hex, or one of Leveret's own.
	digitless = regexp.MustCompile(`^(?:[a-f]{8,}|[A-F]{8,}|[A-Z]{26})$`)
	// 1.5, 10.0.0.1:80 and 12:30:05 are each one number.
	joined = regexp.MustCompile(`#(?:[.,:]#)+`)
)

// mask returns m's error without the parts that differ between like failures.
func mask(m *Message) string {
	masked := word.ReplaceAllStringFunc(m.Error, func(w string) string {
		if w == m.ID || strings.ContainsAny(w, "0123456789@") || digitless.MatchString(w) {
			return maskMark
		}
		return w
	})
	return joined.ReplaceAllString(masked, maskMark)
}
