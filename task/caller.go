package task

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/leveret-mq/leveret/monitoring"
)

// caller makes the requests of a worker. It uses no http.Client, which would
// add a Referer, forward headers to other hosts and quote URLs in its errors.
type caller struct {
	transport *transport
	keys      signer
	wrapper   monitoring.Wrapper
	maxBody   int64
	keepBody  bool // Something listens for events.
}

func newCaller(cfg *WorkerConfig, monitor monitoring.Monitor) (_ *caller, err error) {
	c := &caller{maxBody: int64(cfg.MaxResponseBytes), keepBody: cfg.OnSuccess != nil || cfg.OnError != nil}
	c.wrapper, _ = monitor.(monitoring.Wrapper)
	if c.transport, err = newTransport(cfg, monitor); err != nil {
		return nil, err
	}
	if c.keys, err = newSigner(cfg.Secrets); err != nil {
		return nil, err
	}
	return c, nil
}

// exchange makes the request, follows its redirects, and sets c.Response. It
// returns nil for a 2xx answer.
func (cr *caller) exchange(ctx context.Context, c *call) (err error) {
	if cr.wrapper != nil {
		var end func(error)
		c.trace = map[string]any{}
		ctx, end = cr.wrapper.Wrap(ctx, monitoring.Operation{
			Kind: monitoring.OpRequest, Queue: c.Queue, ID: c.Task.ID, Attempt: c.Attempt,
			Size: len(c.Task.Body), Method: c.Task.Method, Host: c.target.Host, Headers: c.trace,
		})
		defer func() { end(err) }()
	}
	ctx, cancel := context.WithTimeout(ctx, c.Task.Timeout)
	defer cancel()
	for redirects := 0; err == nil; redirects++ {
		if c.Task.expiredAt(time.Now()) {
			return ErrExpired
		}
		response, cause := cr.transport.send(c.request(ctx, cr.keys))
		if cause != nil {
			err = describe(ctx, &c.Task, cause)
			break
		}
		if c.Response = cr.read(response); response.StatusCode/100 == 2 {
			return nil
		}
		err = c.follow(redirects)
	}
	return fmt.Errorf("%s %s: %w", c.Task.Method, c.host(), err)
}

// read takes in the body up to the bound, so that the connection can be used
// again. The status has decided the outcome, so a body that breaks off is no error.
func (cr *caller) read(from *http.Response) *Response {
	defer from.Body.Close()
	r := &Response{Status: from.StatusCode, Header: from.Header}
	// After a 101 the body is the bare connection, which no timeout would end.
	if from.Body == http.NoBody || r.Status == http.StatusSwitchingProtocols {
		return r
	}
	var err error
	body := &io.LimitedReader{R: from.Body, N: cr.maxBody + 1}
	if cr.keepBody {
		r.Body, err = io.ReadAll(body)
		r.Body = r.Body[:min(int64(len(r.Body)), cr.maxBody)]
	} else {
		_, err = io.Copy(io.Discard, body)
	}
	r.Truncated = err != nil || body.N == 0
	return r
}

// follow aims c at the place that its response redirects to, or returns why not.
func (c *call) follow(followed int) error {
	t, status := &c.Task, statusError(c.Response.Status)
	switch c.Response.Status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		if t.Method != http.MethodGet || t.Body != "" {
			return fmt.Errorf("%w: following it would drop the method or the body, which only 307 and 308 keep", status)
		}
	default:
		return status
	}
	if followed >= *t.MaxRedirects {
		return fmt.Errorf("%w: maxredirects is %d", status, *t.MaxRedirects)
	}
	next, err := parseURL(c.target, c.Response.Header.Get("Location"))
	if err != nil {
		return fmt.Errorf("%w: its Location %w", status, err)
	}
	if !sameHost(c.target, next) {
		c.abroad = true
	} else if next.User == nil {
		next.User = c.target.User
	}
	c.target = next
	return nil
}
