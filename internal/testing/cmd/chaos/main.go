// Command chaos tries to make Leveret lose a message, its order or its speed.
//
// It starts a private broker, publishers and worker processes, all on loopback,
// and injects one fault after another. Ledgers then check that every confirmed
// job succeeded or is in the error queue, that none ran early, and that an ordered
// queue kept its order. Speed is judged by how many handlers run at once, which
// does not depend on how busy the machine is. The seed fixes each job's results
// and delays and the faults' order and length; how they interleave differs from
// run to run. The exit code is 1 if a promise was broken.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/testing/childproc"
	"github.com/leveret-mq/leveret/internal/testing/workload"
)

type options struct {
	seed                                          uint64
	messages, faults, outboxFaults, workers, rate int
	calm, long, deadLetterRetry, limit            time.Duration
	amazonMQ, verbose                             bool
}

func main() {
	outboxChild()
	childproc.Main(work)

	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the jobs and the faults")
	flag.IntVar(&o.messages, "messages", 200_000, "least number of confirmed messages; publishing goes on until the last fault")
	flag.IntVar(&o.faults, "faults", 60, "number of faults")
	flag.IntVar(&o.outboxFaults, "outbox-faults", 20, "number of faults in the outbox's part, which needs PostgreSQL; 0 leaves it out")
	flag.IntVar(&o.workers, "workers", 3, "number of worker processes")
	flag.IntVar(&o.rate, "rate", 1500, "most messages published in a second")
	flag.DurationVar(&o.calm, "calm", 3*time.Second, "longest time between a recovery and the next fault")
	flag.DurationVar(&o.long, "long", 18*time.Second, "length of every fourth stall, silent drop and alarm; a silent link is given up after 15s")
	flag.DurationVar(&o.deadLetterRetry, "dead-letter-retry", 180*time.Second, "how soon the broker tries a failed dead-letter again")
	flag.DurationVar(&o.limit, "limit", 30*time.Minute, "time after which the run fails")
	flag.BoolVar(&o.amazonMQ, "amazon-mq", false, "put every queue under the policy that Amazon MQ sets by default")
	flag.BoolVar(&o.verbose, "v", false, "log the library's warnings and connection changes")
	flag.Parse()

	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if min(o.messages, o.faults, o.workers, o.rate) < 1 || o.calm <= 0 {
		return errors.New("-messages, -faults, -workers, -rate and -calm must be above zero")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, o.limit)
	defer cancel()

	if err := runQueues(ctx, o); err != nil || o.outboxFaults < 1 {
		return err
	}
	fmt.Println()
	return runOutbox(ctx, o.seed, o.outboxFaults)
}

func runQueues(ctx context.Context, o options) error {
	began := time.Now()
	r := newRig(o)
	defer r.close()
	if err := r.start(ctx); err != nil {
		return err
	}
	if err := r.drill(ctx); err != nil {
		return err
	}
	recoveries, err := r.endure(ctx)
	if err != nil {
		return err
	}

	balances := make([]workload.Balance, len(r.ledgers))
	var settling errgroup.Group
	for i, ledger := range r.ledgers {
		settling.Go(func() (err error) {
			balances[i], err = ledger.Settle(ctx, r.node.URL(), o.deadLetterRetry+30*time.Second)
			return err
		})
	}
	if err := settling.Wait(); err != nil {
		return fmt.Errorf("settle the ledgers: %w", err)
	}
	fmt.Printf("\nseed %d, %d faults, %d worker processes, %v\n", o.seed, o.faults, o.workers, time.Since(began).Round(time.Second))
	printBalances(r.ledgers, balances)
	printRecoveries(recoveries)
	err = r.checkWorkers()
	for i, ledger := range r.ledgers {
		err = errors.Join(err, verdict(ledger.Queue, &balances[i]))
	}
	if err != nil {
		r.printBroker(ctx)
	}
	return err
}

// endure runs the traffic through every fault.
func (r *rig) endure(ctx context.Context) (recoveries []recovery, err error) {
	for i := range r.children {
		if err := r.startWorker(i); err != nil {
			return nil, err
		}
	}
	if err := until(ctx, func() bool { return int(r.started.Load()) == r.workers }); err != nil {
		return nil, errors.Join(r.checkWorkers(), fmt.Errorf("start the workers: %w", err))
	}
	defer r.publish(ctx)()
	for i, f := range schedule(r.options) {
		took, err := r.suffer(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("fault %d, %s: %w", i+1, f.name, err)
		}
		recoveries = append(recoveries, took)
		printFault(i+1, took, r.confirmed())
	}
	for r.confirmed() < r.messages && pace.Sleep(ctx, 100*time.Millisecond) {
		continue
	}
	return recoveries, nil
}
