package task

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/leveret-mq/leveret/monitoring"
)

const (
	// optionalLookUp bounds a look-up whose failure stops nothing.
	optionalLookUp = 2 * time.Second

	silenceLasts = time.Minute
	maxSilent    = 1024
)

// resolver looks up the names of proxied requests. Behind a proxy DNS often never
// answers, so it remembers the names for which it did not. It goes name by name:
// one slow domain must not turn off the check of the others.
type resolver struct {
	lookUp  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	monitor monitoring.Monitor

	mu     sync.Mutex
	silent map[string]time.Time // When each is worth asking for again.
}

// required returns the addresses of a host that cannot be called without them.
func (r *resolver) required(ctx context.Context, host string) ([]netip.Addr, error) {
	const advice = "list the host among the allowed hosts, and the proxy will look it up"
	addresses, err := r.ask(ctx, host, advice) // The task may time out before it hears of this.
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	return addresses, nil
}

// optional returns the addresses of host, or none if they do not come soon.
func (r *resolver) optional(task context.Context, host string) []netip.Addr {
	wait := optionalLookUp
	if silent, due := r.silence(host); silent && !due {
		return nil
	} else if deadline, ok := task.Deadline(); ok && silent {
		wait = min(wait, time.Until(deadline)/2)
	}
	// It outlasts the task's timeout, or a short one could make any name seem silent.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(task), wait)
	defer cancel()
	defer context.AfterFunc(task, func() {
		if errors.Is(task.Err(), context.Canceled) {
			cancel()
		}
	})()
	addresses, _ := r.ask(ctx, host, "its requests go to the proxy with no check for a link-local address, and one a minute waits for DNS")
	return addresses
}

// ask warns, with consequence, when DNS falls silent for host.
func (r *resolver) ask(ctx context.Context, host, consequence string) ([]netip.Addr, error) {
	addresses, err := r.lookUp(ctx, "ip", host)
	network, _ := errors.AsType[net.Error](err)
	if r.note(host, network != nil && network.Timeout()) {
		r.monitor.Observe(ctx, monitoring.Event{Kind: monitoring.Warning, Err: fmt.Errorf("DNS does not answer for host %q; %s", host, consequence)})
	}
	return addresses, err
}

// silence tells one caller in each silenceLasts that a silent name is due to be asked for.
func (r *resolver) silence(host string) (silent, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	again, silent := r.silent[host]
	if due = silent && time.Now().After(again); due {
		r.silent[host] = time.Now().Add(silenceLasts)
	}
	return silent, due
}

// note reports whether a silence is new.
func (r *resolver) note(host string, silent bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !silent {
		delete(r.silent, host)
		return false
	}
	_, known := r.silent[host]
	if r.silent == nil || !known && len(r.silent) >= maxSilent {
		r.silent = map[string]time.Time{}
	}
	r.silent[host] = time.Now().Add(silenceLasts)
	return !known
}
