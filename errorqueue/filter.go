package errorqueue

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

// Filter selects the messages that meet all of its fields that are set.
type Filter struct {
	// IDs selects any of these ids. Letter case matters.
	IDs []string

	// Reasons selects any of these, in any letter case. See [Reasons].
	Reasons []monitoring.Reason

	// Error selects messages whose error contains it, in any letter case. The
	// masked error of a [Group] selects too.
	Error string

	// OlderThan and NewerThan go by ParkedAt, counted from the start of the call.
	// Neither selects a message whose time is unknown.
	OlderThan, NewerThan time.Duration
}

// IsZero reports whether no field is set.
func (f Filter) IsZero() bool {
	return len(f.IDs) == 0 && len(f.Reasons) == 0 && f.Error == "" && f.OlderThan == 0 && f.NewerThan == 0
}

func (f Filter) check() error {
	switch {
	case slices.ContainsFunc(f.IDs, func(id string) bool { return text.Trim(id) == "" }):
		return errors.New("Filter.IDs has an empty id; remove it")
	case f.Error != "" && text.Trim(f.Error) == "":
		return errors.New("Filter.Error is only white space; give a part of the error's text")
	case f.OlderThan < 0 || f.NewerThan < 0:
		return fmt.Errorf("Filter.OlderThan is %v and Filter.NewerThan is %v; neither may be negative", f.OlderThan, f.NewerThan)
	case f.NewerThan > 0 && f.NewerThan <= f.OlderThan:
		return fmt.Errorf("no message is both older than %v and newer than %v; swap the two", f.OlderThan, f.NewerThan)
	}
	for _, reason := range f.Reasons {
		if !slices.Contains(Reasons(), spelled(reason)) {
			return fmt.Errorf("Filter.Reasons has %q; use one of %v", reason, Reasons())
		}
	}
	return nil
}

func spelled(reason monitoring.Reason) monitoring.Reason {
	return monitoring.Reason(strings.ReplaceAll(strings.ToLower(text.Trim(string(reason))), "-", "_"))
}

// matcher returns the filter's test, with ages counted back from now.
func (f Filter) matcher(now time.Time) func(*Message) bool {
	ids := map[string]bool{}
	for _, id := range f.IDs {
		ids[id], ids[text.Trim(id)] = true, true
	}
	reasons := map[monitoring.Reason]bool{}
	for _, reason := range f.Reasons {
		reasons[spelled(reason)] = true
	}
	part := strings.ToLower(text.Trim(f.Error))
	has := func(s string) bool { return strings.Contains(strings.ToLower(s), part) }

	return func(m *Message) bool {
		switch age := now.Sub(m.ParkedAt); {
		case len(ids) > 0 && !ids[m.ID], len(reasons) > 0 && !reasons[m.Reason]:
			return false
		case f.OlderThan > 0 && (m.ParkedAt.IsZero() || age < f.OlderThan):
			return false
		case f.NewerThan > 0 && age > f.NewerThan:
			return false
		}
		return part == "" || has(m.Error) || strings.Contains(part, maskMark) && has(mask(m))
	}
}
