package flow

import (
	"sync/atomic"
	"time"
)

// MaxWindow is the protocol's limit on a prefetch.
const MaxWindow = 65535

const (
	mostWindow  = 2048                   // Unless the workers start with more.
	horizon     = 250 * time.Millisecond // How much work is worth fetching ahead.
	bufferBytes = 64 << 20
	maxGrowth   = 12
	longTrip    = 5 * time.Millisecond // From here on, the wire alone holds much of mostWindow.
	packedMost  = 8                    // How many times mostWindow may be held in packs.

	// It holds too much when, on hoardTicks ticks in a row, the waiting messages are
	// more than hoardWork ticks of work.
	hoardTicks = 2
	hoardWork  = 3

	scale = 16 // The moving averages' weight, and their fixed point.
)

// Sizer chooses the window: large enough that fast handlers never wait for the
// broker, and small enough to leave slow work to other processes. It reckons in
// messages, and answers in deliveries, which may be packs.
type Sizer struct {
	slots        int // How many messages can run at once.
	start, least int
	adapts       bool

	busy, count atomic.Int64 // Workers add to these. The machine's goroutine owns the rest.

	used     int64 // What want has taken from count.
	ticked   int64 // The total count at the last tick.
	bodySize int   // A moving average, for one delivery.
	perPack  int   // A moving average of the messages in one delivery, times scale.
	byTime   int   // The messages that the handlers' speed calls for.
	bulk     int   // The bytes held that are worth a warning.
}

// NewSizer returns a sizer that starts at a window of start messages. Unless it
// adapts, it stays there.
func NewSizer(slots, start int, adapts bool) *Sizer {
	start = min(start, MaxWindow)
	return &Sizer{slots: slots, start: start, least: min(start, 2*slots), adapts: adapts, byTime: start, perPack: scale, bulk: bufferBytes}
}

// Handled notes that some messages have each kept a worker for d, waits for a limit
// included. Any goroutine may call it.
func (s *Sizer) Handled(messages int, d time.Duration) {
	s.busy.Add(int64(d) * int64(messages))
	s.count.Add(int64(messages))
}

// most is the largest window for a link with the given round trip.
func (s *Sizer) most(roundTrip time.Duration) int {
	if roundTrip >= longTrip {
		return max(s.start, 2*mostWindow)
	}
	return max(s.start, mostWindow)
}

// capacity is the most deliveries that may be held. After a change of window those
// of the old one are held beside the new.
func (s *Sizer) capacity() int { return 2*s.most(longTrip) + 1 }

func (s *Sizer) received(size, messages int) {
	if s.bodySize == 0 {
		s.bodySize, s.perPack = size+1, messages*scale
	}
	s.bodySize += (size + 1 - s.bodySize) / scale
	s.perPack += (messages*scale - s.perPack) / scale
}

// each is the number of messages in a delivery. Rounding down lets it return to 1.
func (s *Sizer) each() int { return s.perPack / scale }

func (s *Sizer) packed() bool { return s.each() > 1 }

// Reset forgets the speed of the past, for a subscription that starts afresh.
func (s *Sizer) Reset() {
	s.byTime = s.start
	s.take()
}

func (s *Sizer) take() (busy, count int64) {
	busy, count = s.busy.Swap(0), s.count.Swap(0)
	s.used += count
	return busy, count
}

// hoards is called on each tick, and says whether too many messages are waiting.
func (s *Sizer) hoards(waiting int) bool {
	before := s.ticked
	s.ticked = s.used + s.count.Load()
	return s.adapts && waiting > s.start+s.least+2*s.each() && int64(waiting) > hoardWork*(s.ticked-before)
}

// slowDown follows a hoard. If it was only a hitch, the window soon grows again.
func (s *Sizer) slowDown() {
	s.byTime = s.least
	s.take()
}

// want returns the window to have. It differs from the current one only when the
// difference is worth subscribing again.
func (s *Sizer) want(current int, roundTrip time.Duration) int {
	each := s.each()
	if s.adapts {
		s.follow(s.most(roundTrip) * min(each, packedMost))
	}
	want := s.byTime
	if each > 1 {
		if want = max(want/each, 2); current > want*2/3 && current < want*3/2 {
			want = current
		}
	}
	if !s.adapts {
		return want
	}
	bySize := max(s.slots/each, 1) + bufferBytes/max(s.bodySize, 1)
	if bySize < want && current <= min(bySize+bySize/8, want) && current >= bySize/2 {
		return current
	}
	// The broker reads a whole window before it sends any of it, so a large one comes in steps.
	return min(want, bySize, max(current*maxGrowth, mostWindow), s.most(longTrip))
}

// follow brings byTime up to date once enough has been handled to tell.
func (s *Sizer) follow(most int) {
	ahead := int64(s.slots) * int64(horizon)
	if n := s.count.Load(); n < int64(s.byTime) && (n == 0 || s.busy.Load() < ahead) {
		return
	}
	busy, count := s.take()
	ideal := max(int(min(int64(s.slots)+ahead/max(busy/count, 1), int64(most), int64(s.byTime)*maxGrowth)), s.least)
	if ideal < s.byTime/2 || ideal >= s.byTime*2 || ideal == most {
		s.byTime = ideal
	}
}
