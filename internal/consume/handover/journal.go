// Package handover carries what the active consumer of a single-active queue knows
// over to the next one.
//
// Such a consumer can give its messages back only all together and as they came,
// or their order would change. So a copy cannot carry a retry's count and time,
// nor can the broker's count of returns tell a crash from a deploy, or a killer
// from its neighbours. A note in a queue of its own says those things. It is only
// advice: without it messages run again or sooner, and none is lost.
package handover

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/internal/broker/wire"
)

const (
	carefulAt = 3 // From this many crashes in a row, runs are written down before they start.
	parkAt    = 4 // A message that was running at this many of those is parked.
)

// Note is the stored format. Its keys are from [Name].
type Note struct {
	// Crashes counts the active consumers in a row that did not stop in good order.
	// The one that is active counts itself in advance.
	Crashes int `json:"crashes,omitempty"`

	// Graceful says that the last active consumer wrote this as it stopped.
	Graceful bool `json:"graceful,omitempty"`

	// Running has the messages that were started and not seen to finish, with the
	// number of crashes that each has been running at, the next one included.
	Running map[string]int `json:"running,omitempty"`

	Progress map[string]Progress `json:"progress,omitempty"`
}

// Progress is what has been done about a message that is still in the queue.
type Progress struct {
	Done     bool      `json:"done,omitempty"` // Only in a pack.
	Attempts int       `json:"attempts,omitempty"`
	Snoozes  int       `json:"snoozes,omitempty"`
	Due      time.Time `json:"due,omitzero"`
}

// Store keeps one note.
type Store interface {
	Load(context.Context) (Note, error)
	Save(context.Context, Note) error
}

// Name identifies a delivery from one consumer to the next. id is the one that it
// came with. Since there may be none, all else that handlers see counts too.
func Name(id string, m *wire.Received) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %q %q %q %d %v ", id, m.Key, m.Type, m.CorrelationId, max(m.Timestamp.Unix(), 0), m.Headers)
	sum.Write(m.Body)
	return base64.RawURLEncoding.EncodeToString(sum.Sum(nil)[:12])
}

// Within identifies the message at a place in the delivery of the given name.
func Within(delivery string, place int) string { return delivery + "." + strconv.Itoa(place) }

// Advice is what a journal knows of a message that an earlier consumer held.
type Advice struct {
	Progress
	Watch   bool // Call Begin before it runs, and End afterwards.
	Crashes int  // It was running at this many crashes, so it has to run alone.
	Killer  bool // It is to be parked.

	// Unnoted is set once, if the last consumer was another process and left no note.
	Unnoted bool
}

// Journal is the note of one subscription. It is safe for concurrent use.
type Journal struct {
	ctx   context.Context
	store Store
	warn  func(error)
	own   map[string]Progress

	saving sync.Mutex // Orders the saves, and guards saved.
	saved  int

	mu      sync.Mutex
	note    Note
	edits   int
	loaded  bool
	broken  bool // The store has failed, and is not tried again.
	careful bool
}

// New returns a journal that has read nothing yet. own is what this process knew
// when it lost its last channel, and so could not write down.
func New(ctx context.Context, store Store, own map[string]Progress, warn func(error)) *Journal {
	return &Journal{ctx: ctx, store: store, own: own, warn: warn}
}

// Inherit is called for each redelivered message, by one goroutine. The first call
// reads the note. returns is the broker's count, which bounds the crashes in a row.
func (j *Journal) Inherit(name string, returns int) Advice {
	unnoted := !j.loaded && !j.load(returns) && j.own == nil
	j.mu.Lock()
	defer j.mu.Unlock()
	a := Advice{Progress: j.note.Progress[name], Watch: j.careful, Crashes: j.note.Running[name], Unnoted: unnoted}
	if a.Killer = a.Crashes >= parkAt; a.Killer {
		delete(j.note.Running, name) // Its twin, if it has one, is judged by itself.
	}
	delete(j.note.Progress, name) // From here on the message has it.
	return a
}

// load reports false if the note is known not to be from a graceful stop.
func (j *Journal) load(returns int) (graceful bool) {
	note, err := j.store.Load(j.ctx)
	crashes := min(note.Crashes, returns)
	if crashes < carefulAt || note.Running == nil {
		note.Running = map[string]int{}
	}
	graceful = note.Graceful || err != nil
	note.Crashes, note.Graceful = crashes+1, false
	for name, own := range j.own {
		if noted := note.Progress[name]; own.Done || !noted.Done && own.Due.After(noted.Due) {
			if note.Progress == nil {
				note.Progress = map[string]Progress{}
			}
			note.Progress[name] = own
		}
	}

	j.mu.Lock()
	j.note, j.loaded, j.careful = note, true, crashes >= carefulAt
	j.edits++
	j.mu.Unlock()
	if j.fail(err); err == nil {
		j.Save()
	}
	return graceful
}

// InUse reports whether the note has been read, and so marked for a crash.
func (j *Journal) InUse() bool { return j.loaded }

// CaughtUp says that a fresh message has come, so that no more will be inherited.
func (j *Journal) CaughtUp() {
	if j.note.Progress != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.note.Progress = nil
	}
}

// Begin writes down that the named messages are about to run.
func (j *Journal) Begin(names []string) {
	j.mu.Lock()
	for _, name := range names {
		j.note.Running[name]++
	}
	j.edits++
	j.mu.Unlock()
	j.Save()
}

// End notes that a message is not running any more. The next save has it.
func (j *Journal) End(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.note.Running, name)
	j.edits++
}

// Leave writes the note of a consumer that stops in good order, with the progress of
// the messages that it gives back.
func (j *Journal) Leave(progress map[string]Progress) {
	if !j.loaded {
		last, err := j.store.Load(j.ctx)
		j.fail(err)
		maps.Copy(progress, last.Progress)
	}
	j.mu.Lock()
	maps.Copy(progress, j.note.Progress) // Those that never arrived.
	j.note = Note{Graceful: true, Progress: progress}
	j.edits++
	j.broken = j.broken && !j.loaded // What failed long ago is worth one more try.
	j.mu.Unlock()
	j.Save()
}

// Save returns once the edits so far are stored. Callers that wait together share one write.
func (j *Journal) Save() {
	j.mu.Lock()
	needed := j.edits
	j.mu.Unlock()

	j.saving.Lock()
	defer j.saving.Unlock()
	j.mu.Lock()
	if j.broken || j.saved >= needed {
		j.mu.Unlock()
		return
	}
	note := j.note
	note.Running, note.Progress = maps.Clone(note.Running), maps.Clone(note.Progress)
	j.saved = j.edits
	j.mu.Unlock()
	j.fail(j.store.Save(j.ctx, note))
}

func (j *Journal) fail(err error) {
	if err == nil {
		return
	}
	j.mu.Lock()
	j.broken = true
	j.mu.Unlock()
	if j.ctx.Err() == nil {
		j.warn(err)
	}
}
