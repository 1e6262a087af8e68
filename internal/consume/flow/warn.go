package flow

import "fmt"

// keptTicks is how long a buffer may wait for one worker's handler without a warning.
const keptTicks = 2

// warnOfBulk speaks up when bodies pile up in a window that does not follow their
// size, and again whenever they double. It does not wait for a tick, by which the
// memory may have run out.
func (m *Machine) warnOfBulk() {
	s, held, bytes := m.sizer, m.ledger.Len(), m.ledger.Bytes()
	if s.adapts && m.cfg.Mode == Shared {
		return
	}
	each := bytes / held
	if waiting := held - max(s.slots/s.each(), 1); waiting*each <= bufferBytes {
		return
	}
	s.bulk = 2 * bytes
	m.cfg.Warn(fmt.Errorf("the buffer holds %d MiB in %d deliveries and may grow to %d deliveries, since this consumer's prefetch does not follow the size of bodies; "+
		"set Config.Prefetch so that Workers times Prefetch is about %d", bytes>>20, held, m.window, max(bufferBytes/each, s.slots)))
}

// warnOfKept is called on each tick, and speaks up when other processes have to wait
// for what this one has no use for.
func (m *Machine) warnOfKept() {
	if !m.closing {
		return
	}
	if m.keptFor++; m.keptFor == keptTicks {
		m.cfg.Warn(fmt.Errorf("%d deliveries go back to the queue only when the running handler has returned, which keeps one worker's order; "+
			"to leave them to other processes, use more Workers or a Config.Prefetch of up to %d", len(m.ledger.Returned()), safeBurst))
	}
}

// warnOfPartialTakeover is called for each delivery that the broker had taken back.
// More of those than fit the window were held by a process with a wider one.
func (m *Machine) warnOfPartialTakeover() {
	if m.inherited++; m.inherited == m.window+1 && m.cfg.Mode == SingleActive {
		m.cfg.Warn(fmt.Errorf("the last active consumer held more than this one's prefetch of %d, "+
			"so a stop before this one has caught up changes the order; lower the prefetch while the queue is short", m.window))
	}
}
