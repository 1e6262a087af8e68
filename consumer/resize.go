package consumer

import "time"

const (
	// ackDelay is how long a finished message waits to share an ack.
	ackDelay = 2 * time.Millisecond

	maxRoundTrip = 250 * time.Millisecond
)

// filling is what a subscription knows while it waits for a full window.
type filling struct {
	roundTrip time.Duration // The least that a call to the broker has taken.
	markedAt  time.Time     // Zero while no change is wanted.
	markedTag uint64
}

// resize changes the window when that is wanted and safe. It is safe only while
// the window is full: otherwise deliveries may be on their way, and a cancel
// would send them back. Until then acks go by the timer alone, so that it fills.
func (s *subscription) resize() error {
	want := s.wanted()
	if want != s.window && s.stream != nil && s.lastTag > 0 && len(s.open)+want <= s.sizer.capacity() {
		if s.since(s.baseTag) < s.window {
			if s.markedAt.IsZero() {
				s.markedAt, s.markedTag = time.Now(), s.lastTag
			}
			s.batch.Store(int64(s.window))
			return nil
		}
		// The new consumer comes first, or the broker would drop an auto-delete queue.
		// Nothing is on its way to the old one, so there is no reply to wait for.
		old := consumerTag(s.serial)
		if err := s.consume(want); err != nil {
			return err
		}
		if err := s.channel.Cancel(old, true); err != nil {
			return err
		}
	}
	s.markedAt = time.Time{}
	s.batch.Store(int64(max(s.window/4, 1)))
	return nil
}

// overfull says that a window sized for small bodies is filling with large ones,
// and could take all the memory there is before it is full.
func (s *subscription) overfull() bool {
	return s.bytes > bufferBytes && s.window > 2*s.wanted() && s.since(s.baseTag) < s.window
}

// shed stops the flow at once, at the price of sending back what is on its way.
func (s *subscription) shed() error {
	s.paused = true
	if err := s.cancel(); err != nil {
		return err
	}
	return s.flush(true)
}

// resume ends the pause of shed once the workers have taken all that was held.
func (s *subscription) resume() error {
	if !s.paused || len(s.open) > s.cfg.Workers {
		return nil
	}
	s.paused = false
	return s.consume(s.wanted())
}

func (s *subscription) wanted() int {
	switch {
	case s.isolated:
		return 1
	case s.adopted:
		return s.sizer.start
	}
	return s.sizer.want(s.window, s.roundTrip)
}

// ackWait returns how long the next ack may wait. On a long link the window is
// spread along the wire, and fills only if acks pause for a round trip. That is
// worth it when the window is what holds the traffic back.
func (s *subscription) ackWait() time.Duration {
	if s.markedAt.IsZero() {
		return ackDelay
	}
	trips := int(time.Since(s.markedAt) / (s.roundTrip + ackDelay))
	if trips < 2 {
		return ackDelay
	}
	perTrip := int(s.lastTag-s.markedTag) / trips
	s.markedAt, s.markedTag = time.Now(), s.lastTag
	if perTrip < max(s.window/3, 1) {
		return ackDelay
	}
	return 2 * (s.roundTrip + ackDelay)
}
