package task

import (
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/leveret-mq/leveret/monitoring"
)

const (
	maxResponseHeaderBytes = 1 << 20

	// A connection that the server had closed fails within a round trip. One that
	// fails later than this had its request worked on.
	staleWithin = 3 * time.Second
)

// transport carries single requests, straight to their hosts or through a proxy.
type transport struct {
	policy *policy
	proxy  *proxy // It may be nil.

	pool       *http.Transport // Its connections end at the hosts, if need be through tunnels.
	forwarding *http.Transport // Its connections end at the proxy.
}

func newTransport(cfg *WorkerConfig, monitor monitoring.Monitor) (_ *transport, err error) {
	t := &transport{}
	if t.policy, err = newPolicy(cfg); err != nil {
		return nil, err
	}
	if t.proxy, err = newProxy(cfg, t.policy, monitor); err != nil {
		return nil, err
	}
	t.pool = &http.Transport{
		DialContext:            t.policy.dial,
		TLSClientConfig:        cfg.TLS.Clone(),
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second}, // Or all tasks share a dead connection.
		MaxIdleConns:           max(cfg.Concurrency, 256),
		MaxIdleConnsPerHost:    cfg.Concurrency,
		IdleConnTimeout:        50 * time.Second, // Load balancers tend to close them at 60.
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
		DisableCompression:     true,
	}
	if t.proxy != nil {
		t.pool.DialContext = t.proxy.dial
		t.forwarding = t.proxy.forwarder(t.pool)
	}
	return t, nil
}

// send makes the request. If a kept-alive connection turns out to have been closed,
// it makes it once more, on a new one. net/http does that only for a GET.
func (t *transport) send(r *http.Request) (*http.Response, error) {
	via := t.pool
	if t.proxy != nil && t.proxy.forwards(r) {
		if _, err := t.proxy.targets(r.Context(), r.URL.Hostname(), port(r.URL)); err != nil {
			return nil, err
		}
		via = t.forwarding
	}
	var unansweredOnOld atomic.Bool
	began := time.Now()
	response, err := via.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn:              func(conn httptrace.GotConnInfo) { unansweredOnOld.Store(conn.Reused) },
		GotFirstResponseByte: func() { unansweredOnOld.Store(false) },
	})))
	if err == nil || !unansweredOnOld.Load() || r.Context().Err() != nil || time.Since(began) > staleWithin {
		return response, err
	}
	if r.GetBody != nil {
		r.Body, _ = r.GetBody() // Ours cannot fail.
	}
	once := via.Clone() // The pool's other connections are likely to be closed too.
	once.DisableKeepAlives = true
	return once.RoundTrip(r)
}

func (t *transport) closeIdle() {
	if t.pool.CloseIdleConnections(); t.forwarding != nil {
		t.forwarding.CloseIdleConnections()
	}
}
