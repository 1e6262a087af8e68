package task

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

const maxProxyAnswer = 64 << 10

// proxy reaches hosts through an HTTP proxy.
//
// A proxy that is given a name looks it up itself, and may be told another address
// than the policy has judged. So it is given the judged address, unless the name is
// one that the operator trusts.
type proxy struct {
	url    *url.URL
	tls    *tls.Config
	policy *policy
	names  resolver
}

// proxyError is a failure between the worker and the proxy. Its text is safe to log.
type proxyError struct{ error }

func (e proxyError) Unwrap() error { return e.error }

// newProxy returns nil if cfg names none.
func newProxy(cfg *WorkerConfig, policy *policy, monitor monitoring.Monitor) (*proxy, error) {
	raw := text.Trim(cfg.Proxy)
	if raw == "" {
		return nil, nil
	}
	if !strings.Contains(raw, "://") {
		raw = "http://" + raw
	}
	u, err := parseURL(nil, raw)
	if err != nil {
		return nil, badWorker("Proxy", "%v", err)
	}
	if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, badWorker("Proxy", "has more than a host; write http://[user:password@]host:port, with the password percent-encoded")
	}
	p := &proxy{url: u, tls: cmp.Or(cfg.TLS.Clone(), &tls.Config{}), policy: policy}
	p.names.lookUp, p.names.monitor = net.DefaultResolver.LookupNetIP, monitor
	p.tls.ServerName, p.tls.NextProtos = u.Hostname(), nil
	return p, nil
}

// forwards reports whether r can go to the proxy as it is, without a tunnel. Many
// proxies allow tunnels to port 443 only.
func (p *proxy) forwards(r *http.Request) bool {
	// net/http would name r.Host to the proxy, in place of the host that was judged.
	if r.URL.Scheme != "http" || r.Host != "" {
		return false
	}
	_, err := netip.ParseAddr(r.URL.Hostname())
	return err == nil || p.policy.trusts(r.URL.Hostname(), port(r.URL))
}

// targets judges a host, and returns what the proxy may be asked for in its place.
func (p *proxy) targets(ctx context.Context, host, port string) (targets []string, refusal error) {
	literal, _ := netip.ParseAddr(host)
	if err := p.policy.check(host, port, literal); err != nil || literal.IsValid() {
		return []string{host}, err
	}
	if p.policy.trusts(host, port) {
		return []string{host}, p.checkTrusted(ctx, host, port)
	}
	addresses, err := p.names.required(ctx, host)
	if err != nil {
		return nil, proxyError{err}
	}
	for _, ip := range addresses {
		if err := p.policy.check(host, port, ip); err != nil {
			refusal = err
		} else {
			targets = append(targets, ip.Unmap().String())
		}
	}
	if len(targets) == 0 {
		return nil, cmp.Or(refusal, ErrForbidden)
	}
	return targets, nil
}

// checkTrusted refuses a name that is seen to have a forbidden address. Behind a
// proxy it is common that names cannot be looked up at all.
func (p *proxy) checkTrusted(ctx context.Context, host, port string) (err error) {
	if p.policy.linkLocal {
		return nil
	}
	for _, ip := range p.names.optional(ctx, host) {
		err = cmp.Or(err, p.policy.check(host, port, ip))
	}
	return err
}

// dial returns a tunnel to address.
func (p *proxy) dial(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	targets, err := p.targets(ctx, host, port)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		conn, failure := p.tunnel(ctx, net.JoinHostPort(target, port))
		if failure == nil {
			return conn, nil
		}
		err = cmp.Or(err, failure)
	}
	if targets[0] != host {
		err = fmt.Errorf("%w; it was asked for the host's address, and is given names only for those listed as allowed hosts", err)
	}
	return nil, proxyError{fmt.Errorf("the proxy made no tunnel: %w", err)}
}

// connect opens a connection to the proxy itself, which the policy does not judge.
func (p *proxy) connect(ctx context.Context, _, _ string) (net.Conn, error) {
	dialer, address := &net.Dialer{Timeout: connectTimeout}, net.JoinHostPort(p.url.Hostname(), port(p.url))
	if p.url.Scheme == "https" {
		return (&tls.Dialer{NetDialer: dialer, Config: p.tls}).DialContext(ctx, "tcp", address)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// forwarder returns a transport like base that hands requests to the proxy.
func (p *proxy) forwarder(base *http.Transport) *http.Transport {
	t := base.Clone()
	// connect sees to TLS, so to net/http the proxy is always a plain one.
	t.DialContext, t.Proxy = p.connect, http.ProxyURL(&url.URL{Scheme: "http", User: p.url.User, Host: p.url.Host})
	return t
}

func (p *proxy) tunnel(ctx context.Context, target string) (net.Conn, error) {
	conn, err := p.connect(ctx, "", "")
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = p.ask(conn, target); !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (p *proxy) ask(conn net.Conn, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {userAgent}}}
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// An HTTP server never speaks first, so the buffer swallows nothing of the tunnel's.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyAnswer)), request) //nolint:bodyclose // Its body is the tunnel.
	if err != nil {
		return errors.New("its answer broke off or is not HTTP") // err may quote it.
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s", statusError(response.StatusCode).Error()) // Not wrapped: this status is not the host's.
	}
	return nil
}
