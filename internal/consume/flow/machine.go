// Package flow is a consumer's first stage. It owns the channel and the window:
// how many deliveries the process holds, and when it gives them back. It knows
// nothing of handlers.
//
// [Machine] makes every decision, and talks to the broker through the small
// [Channel]. [Serve] feeds it on one goroutine, which owns all of its fields.
package flow

import (
	"time"

	"github.com/leveret-mq/leveret/internal/consume/settle"
)

// longWait is longer than a queue that has messages takes to send one.
const longWait = 3 * time.Second

// State is what a machine is doing.
type State string

// The states. docs/architecture.md has the diagram.
const (
	Flowing   State = "flowing"   // Deliveries go to the workers.
	Resizing  State = "resizing"  // The same, while it waits for a safe moment to change the window.
	Shedding  State = "shedding"  // It has cancelled, and gives back what it holds too much of.
	Isolating State = "isolating" // It has cancelled, so that a suspect runs without later messages.
	Paused    State = "paused"    // It has cancelled, and waits to be resumed.
	Draining  State = "draining"  // It starts nothing more, and waits for what is running.
	Closed    State = "closed"    // The channel can be closed.
)

// Mode is what may be done to a queue.
type Mode int

// The modes.
const (
	// Shared is a queue of Leveret's own, whose consumers work side by side.
	Shared Mode = iota

	// Adopted is a queue of someone else's making. It may have a single active
	// consumer, so its window does not follow the handlers' speed, and nothing is
	// given back while a handler runs.
	Adopted

	// SingleActive is known to have one. A cancel would start the next process on
	// later messages, so the window is fixed and only closing gives anything back.
	SingleActive
)

// Channel is the broker's side. Its calls wait for their replies.
type Channel interface {
	settle.Channel

	// Subscribe starts an AMQP consumer with the given prefetch, and then ends the
	// last one. It returns the time of a round trip.
	Subscribe(window int, late func(*settle.Delivery)) (time.Duration, error)

	// Cancel ends the AMQP consumer. Like Subscribe, it passes to late what the
	// ended one had yet to hand over.
	Cancel(late func(*settle.Delivery)) error

	// Sync returns once the broker has read all that was sent.
	Sync() error

	// Barrier returns once the queue itself has it all. On its way it may fetch one
	// delivery, which it passes to late.
	Barrier(late func(*settle.Delivery)) error
}

// Work is the later stages' side. None of its calls waits for a handler.
type Work interface {
	// Begin starts on a delivery, and in the end calls its Ack or Return.
	Begin(*settle.Delivery)

	// Recall ends the wait of every message that has not started, and returns each
	// delivery of which none has. With whole set, it leaves the other deliveries be.
	Recall(whole bool)

	// Renew stores a fresh copy of a returned delivery, and then acks it. If that
	// fails it returns the delivery again.
	Renew(*settle.Delivery)

	// Drop frees the body of a delivery that will not be begun or renewed.
	Drop(*settle.Delivery)

	// Load counts the messages that wait to start, and says whether a worker is idle.
	Load() (waiting int, starved bool)
}

// Config describes a machine.
type Config struct {
	Mode    Mode
	InOrder bool // One message runs at a time, and is to follow the queue's order.
	Backlog bool // Messages are waiting in the queue.
	Paused  bool

	// AutoDelete says that an adopted queue may be deleted with its last consumer.
	// A pause then keeps the consumer, and holds its window unrun.
	AutoDelete bool

	Sizer *Sizer
	Warn  func(error)

	// WasEmpty is called before the delivery that ends a long wait for one.
	WasEmpty func()
}

// Machine is the state of one channel that reads a queue.
type Machine struct {
	cfg     Config
	channel Channel
	work    Work
	ledger  *settle.Ledger
	sizer   *Sizer
	caution caution
	pacing  pacing
	state   State

	// The broker applies a prefetch only to a new AMQP consumer, so a channel has a
	// succession of them. window is that of the current one, or 0 if there is none.
	window  int
	baseTag uint64 // Deliveries above this one count against window.

	suspect *settle.Delivery // While isolating: the one to run. Nil once it has begun.
	lone    uint64           // While isolating: the tag that has to be settled before any more come.
	closing bool             // While draining: what is given back waits for the channel to close.
	barrier int              // The ledger's count of frames when the queue last had them all.
	emptyAt time.Time        // When a tick found nothing held, unless a delivery or a new AMQP consumer has followed.
	slow    int              // Ticks in a row on which it held too much work, or was anchored.

	keptFor   int // Ticks since closing was set.
	inherited int // Deliveries so far that the broker had taken back.
}

// New returns a machine that has yet to be opened.
func New(cfg Config, channel Channel, work Work) *Machine {
	return &Machine{
		cfg: cfg, channel: channel, work: work, ledger: settle.NewLedger(), sizer: cfg.Sizer,
		caution: caution{inOrder: cfg.InOrder}, state: Paused,
	}
}

// Open subscribes, unless the queue is paused.
func (m *Machine) Open() error {
	if m.cfg.Paused {
		return nil
	}
	if !m.cfg.Backlog || m.cfg.Mode == SingleActive || m.cfg.Mode == Adopted && !m.cfg.InOrder {
		return m.subscribe(m.wanted())
	}
	return m.probe()
}

// State returns the current state.
func (m *Machine) State() State { return m.state }

// Full reports whether the broker has to wait for a settlement before it sends more.
func (m *Machine) Full() bool { return m.window > 0 && m.ledger.Since(m.baseTag) >= m.window }

// Returned lists the deliveries that closing the channel will give back.
func (m *Machine) Returned() []*settle.Delivery { return m.ledger.Returned() }

// Delivered takes in a delivery.
func (m *Machine) Delivered(d *settle.Delivery) error {
	if m.state == Draining || m.state == Closed || m.state == Paused {
		m.refuse(d)
		return nil
	}
	if !m.emptyAt.IsZero() {
		m.endWait()
	}
	m.ledger.Admit(d)
	m.sizer.received(d.Size, d.Messages)
	if m.ledger.Bytes() > m.sizer.bulk {
		m.warnOfBulk()
	}
	if d.Redelivered && d.Returns > 0 {
		m.warnOfPartialTakeover()
	}
	if m.cfg.Mode != SingleActive && m.caution.received(d) && m.window > m.caution.limit() && m.mayIsolate() {
		return m.isolate(d)
	}
	m.work.Begin(d)
	if m.overfull() {
		return m.shed()
	}
	return m.resize()
}

// endWait tells of a wait that shows an empty queue. A standby's does not.
func (m *Machine) endWait() {
	standby := m.cfg.Mode != Shared && m.ledger.LastTag() == 0
	if time.Since(m.emptyAt) > longWait && !standby {
		m.cfg.WasEmpty()
	}
	m.emptyAt = time.Time{}
}

// Settle acts on the deliveries that have finished. Without all, it acks only those
// that one frame covers.
func (m *Machine) Settle(all bool) error {
	switch m.state {
	case Flowing, Resizing:
		m.caution.finished(m.ledger.Finished())
		// First, since acks would end the moment at which the window is full.
		if err := m.resize(); err != nil {
			return err
		}
		if !all {
			m.ledger.AckFront(m.channel)
			return nil
		}
	case Draining:
		return m.drain()
	}
	m.flush()
	switch {
	case m.ledger.Copying() > 0:
	case m.state == Shedding:
		return m.subscribe(m.wanted())
	case m.state == Isolating:
		return m.followSuspect()
	}
	return nil
}

// Tick is to be called once in each [TickEvery], unless the machine is idle.
func (m *Machine) Tick() error {
	m.caution.tick(m.ledger.Len() > 0)
	m.warnOfKept()
	if m.anchored() {
		if m.slow++; m.slow >= loosenTicks {
			m.loosen()
		}
	}
	if m.state != Flowing && m.state != Resizing {
		return nil
	}
	if m.ledger.Len() == 0 && m.emptyAt.IsZero() {
		m.emptyAt = time.Now()
	}
	if m.cfg.Mode != Shared {
		return m.resize()
	}
	waiting, starved := m.work.Load()
	if m.slow++; !m.sizer.hoards(waiting) {
		m.slow = 0
	}
	switch {
	case m.slow >= hoardTicks:
		m.sizer.slowDown()
		return m.shed()
	case starved && m.sizer.packed() && m.Full() && m.caution.limit() > m.window && m.hasRoom(m.window):
		// One slow message in each pack holds the window. Those do not count against a new one.
		return m.subscribe(m.window)
	}
	return m.resize()
}

// Idle reports whether there is nothing for a tick to do.
func (m *Machine) Idle() bool { return m.ledger.Len() == 0 && !m.caution.wary }

// Pause gives back all that has not started, and takes no more. Where that needs
// the channel closed, the machine drains, and its owner opens another.
func (m *Machine) Pause() error {
	m.emptyAt = time.Time{}
	switch {
	case m.state == Paused || m.state == Closed:
		return nil
	case m.cfg.AutoDelete && m.state != Draining:
		m.state = Paused
		m.recall(false)
		return m.Settle(true)
	case m.cfg.Mode != Shared || m.state == Draining:
		return m.Stop()
	}
	m.state = Paused
	return m.giveUp(false)
}

// Resume ends a pause.
func (m *Machine) Resume() error {
	switch {
	case m.state != Paused:
		return nil
	case m.anchored():
		m.state = Flowing
		m.loosen()
		return nil
	case m.cfg.Mode != Shared:
		m.cfg.Paused, m.cfg.Backlog = false, true
		return m.Open()
	}
	return m.probe()
}

// Stop starts nothing more. The machine is closed once running work has settled.
func (m *Machine) Stop() error {
	if m.state == Closed {
		return nil
	}
	if m.state == Paused && m.ledger.Len() == 0 { // A barrier would fetch from a paused queue.
		m.barrier = m.ledger.Frames()
	}
	m.state = Draining
	m.ledger.WakeAt(1)
	if m.cfg.Mode == Shared {
		return m.giveUp(false)
	}
	m.recall(false)
	return m.drain()
}

// Abandon is the last call, whatever the state. It acks what has finished, and
// leaves the rest to the channel's closing.
func (m *Machine) Abandon() {
	m.state = Closed
	m.recall(false)
	m.ledger.Flush(m.channel, func(*settle.Delivery) settle.Way { return settle.Keep })
}

// probe fetches one message. It shows whether suspects are waiting and how large
// bodies are, where a full window would count a return against each suspect.
func (m *Machine) probe() error {
	m.caution.expectReturns()
	return m.subscribe(1)
}

func (m *Machine) subscribe(window int) error {
	m.state, m.window, m.slow, m.emptyAt = Flowing, window, 0, time.Time{}
	roundTrip, err := m.channel.Subscribe(window, func(d *settle.Delivery) {
		m.ledger.Admit(d)
		m.work.Begin(d)
	})
	m.baseTag = m.ledger.LastTag()
	m.pacing.measured(roundTrip)
	m.pacing.unmark()
	m.ledger.WakeAt(max(window/4, 1))
	return err
}
