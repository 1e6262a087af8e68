package consumer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// strictBroker fails the test on any frame that a real one would misread.
type strictBroker struct {
	t       *testing.T
	unacked map[uint64]*job
	frames  int
}

func (b *strictBroker) Ack(tag uint64, multiple bool) error { return b.settle(tag, multiple, acked) }

func (b *strictBroker) Nack(tag uint64, multiple, _ bool) error {
	return b.settle(tag, multiple, returned)
}

func (b *strictBroker) settle(tag uint64, multiple bool, as uint32) error {
	b.frames++
	require.Contains(b.t, b.unacked, tag, "settled twice")
	for other, j := range b.unacked {
		if other == tag || multiple && other < tag {
			require.Equal(b.t, as, j.state.Load(), "tag %d was covered", other)
			delete(b.unacked, other)
		}
	}
	return nil
}

func (b *strictBroker) deliver(s *subscription) *job {
	s.lastTag++
	j := &job{tag: s.lastTag, from: s}
	s.open, b.unacked[j.tag] = append(s.open, j), j
	return j
}

func TestLedgerSettlesEachFinishedJobOnceAndNoOther(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	s, broker := &subscription{}, &strictBroker{t: t, unacked: map[uint64]*job{}}
	var running []*job
	for range 20000 {
		switch step := random.IntN(10); {
		case step < 4:
			running = append(running, broker.deliver(s))
		case step < 9 && len(running) > 0:
			i := random.IntN(len(running))
			running[i].finish([]uint32{acked, acked, acked, returned}[random.IntN(4)])
			running = append(running[:i], running[i+1:]...)
		case random.IntN(2) == 0:
			s.settle(broker, false)
		default:
			s.settle(broker, true)
			require.Len(t, broker.unacked, len(running))
			require.Zero(t, s.finished.Load())
		}
	}
}

func TestLedgerAcksARunWithOneFrame(t *testing.T) {
	s, broker := &subscription{}, &strictBroker{t: t, unacked: map[uint64]*job{}}
	for range 100 {
		broker.deliver(s).finish(acked)
	}
	broker.deliver(s)
	s.settle(broker, true)
	require.Equal(t, 1, broker.frames)
	require.Len(t, broker.unacked, 1)
}
