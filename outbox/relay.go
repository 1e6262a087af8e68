package outbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/leveret-mq/leveret/internal/lifecycle"
	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

const (
	statementTimeout = 30 * time.Second

	// patience is how long a wait may last before it counts as trouble.
	patience = 5 * time.Second
)

// Relay moves a box's messages to the broker. Every replica may run one: a lease in
// the database lets one send at a time, and the others stand by.
type Relay struct {
	box   *Box
	pub   publisher.Publisher
	power lifecycle.Switch[*run]
}

// NewRelay returns a relay that sends through pub, which must be started before it
// and stopped after it. It does no I/O.
func NewRelay(box *Box, pub publisher.Publisher) (*Relay, error) {
	if box == nil || pub == nil {
		return nil, errors.New("outbox: a relay needs a box and a publisher, and got nil")
	}
	if _, loop := pub.(*writer); loop {
		return nil, errors.New("outbox: a relay needs a publisher to the broker, and got one from Box.Tx")
	}
	if monitored, ok := pub.(interface{ Monitor() monitoring.Monitor }); ok {
		box.offerMonitor(monitored.Monitor())
	}
	return &Relay{box: box, pub: pub}, nil
}

// Start checks the tables and begins to relay. ctx bounds this call only.
func (r *Relay) Start(ctx context.Context) error {
	return failed("start the relay", r.power.Start(ctx, func(ctx context.Context) (*run, error) {
		if err := r.box.checkVersion(ctx); err != nil {
			return nil, err
		}
		return r.begin(), nil
	}))
}

// Stop finishes the messages under way and hands the lease on. What the broker has
// not confirmed by the end of ctx stays in the table. It is harmless twice or before Start.
func (r *Relay) Stop(ctx context.Context) error { return failed("stop the relay", r.power.Stop(ctx)) }

// Health returns nil while the relay sends or stands by, and otherwise the cause.
// It answers from memory. Rows that are set aside do not count against it.
func (r *Relay) Health() error {
	run, err := r.power.Running()
	if err == nil {
		err = run.state.err()
	}
	return r.about(err)
}

// Flush waits until no row is due, as a test does before it looks at what was sent.
func (r *Relay) Flush(ctx context.Context) error {
	for tries := 0; ; tries++ {
		backlog, err := r.box.Backlog(ctx)
		if err == nil && backlog.Due > 0 {
			if _, err = r.power.Running(); err == nil && pace.Sleep(ctx, minPause<<min(tries, 7)) {
				continue
			}
			err = fmt.Errorf("outbox: %d messages are still due: %w", backlog.Due, errors.Join(err, ctx.Err()))
		}
		if err != nil {
			return errors.Join(err, r.Health())
		}
		return nil
	}
}

// run is a relay's work from one Start to its Stop.
type run struct {
	*Relay
	state state
	done  chan struct{}

	// A stop ends these in turn: no new rows, no more waiting for the broker, and
	// no more waiting for the database.
	taking, sending, storing context.Context
	cancels                  [3]context.CancelFunc
}

func (r *Relay) begin() *run {
	n := &run{Relay: r, done: make(chan struct{})}
	n.storing, n.cancels[2] = context.WithCancel(context.Background())
	n.sending, n.cancels[1] = context.WithCancel(n.storing)
	n.taking, n.cancels[0] = context.WithCancel(n.sending)
	r.box.relays.Add(1)
	go func() {
		defer close(n.done)
		defer r.box.relays.Add(-1)
		defer n.cancels[2]()
		n.campaign()
	}()
	return n
}

func (r *run) Done() <-chan struct{} { return r.done }

func (r *run) Stop(ctx context.Context) error {
	ctx, cancel := pace.BeforeCleanup(ctx)
	defer cancel()
	early, cancel := pace.Early(ctx, 4, 2*time.Second)
	defer cancel()
	r.cancels[0]()
	_ = pace.Await(early, r.done)
	r.cancels[1]()
	defer r.cancels[2]()
	if err := pace.Await(ctx, r.done); err != nil {
		return fmt.Errorf("some messages may be sent again: %w", err)
	}
	return nil
}

// campaign serves whenever it gets the lease, and otherwise passes on the holder's counts.
func (r *run) campaign() {
	var reported time.Time
	holder := rand.Int64()
	for failures := 0; r.taking.Err() == nil; {
		began := time.Now()
		switch held, last, err := r.lease(holder); {
		case held:
			if r.serve(holder) || time.Since(began) > time.Minute {
				failures = 0
			}
			holder, failures = rand.Int64(), failures+1
			pace.Backoff(r.taking, failures, 2*r.heartbeat()) // In the end long enough for a standby to step in.
			continue
		case err == nil:
			r.state.clear(atOnce)
			r.state.clear(later)
			if !last.At.Equal(reported) {
				reported = last.At
				r.report(last)
			}
		}
		pace.Sleep(r.taking, r.heartbeat())
	}
}

func (r *run) heartbeat() time.Duration { return min(r.box.cfg.Lease/5, time.Second) }

// lease also serves as the check of the database.
func (r *run) lease(holder int64) (held bool, last count, err error) {
	held, last, err = r.box.lease(r.storing, holder)
	if err == nil {
		r.state.clear(leasing)
	} else if r.storing.Err() == nil {
		err = fmt.Errorf("reach the database: %w", err)
		r.trouble(leasing, err)
		r.report(count{Error: r.about(err).Error()})
	}
	return held && err == nil, last, err
}
