package task

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/testing/tasktest"
	"github.com/leveret-mq/leveret/monitoring"
)

// resolving stands in for DNS: every name has these addresses.
func resolving(addresses ...string) func(context.Context, string, string) ([]netip.Addr, error) {
	return func(context.Context, string, string) (all []netip.Addr, _ error) {
		for _, address := range addresses {
			all = append(all, netip.MustParseAddr(address))
		}
		if len(all) == 0 {
			return nil, errors.New("no such host")
		}
		return all, nil
	}
}

// callVia makes one request through the proxy in cfg.
func callVia(t *testing.T, cfg WorkerConfig, target string, headers map[string]string) error {
	t.Helper()
	cfg.Concurrency = 1
	cr, err := newCaller(&cfg, nil)
	require.NoError(t, err)
	defer cr.transport.closeIdle()
	cr.transport.proxy.names.lookUp = resolving("127.0.0.1")
	c := &call{Event: Event{Task: builtin}}
	c.Task.Headers = headers
	c.target, _ = url.Parse(target)
	return cr.exchange(t.Context(), c)
}

func byName(url string) string { return strings.Replace(url, "127.0.0.1", "localhost", 1) }

func TestTheProxyIsGivenTheJudgedAddressUnlessTheNameIsListed(t *testing.T) {
	t.Parallel()
	server := tasktest.Serve(t, nil)
	address := strings.TrimPrefix(server.URL, "http://")
	for name, tt := range map[string]struct {
		allow   []string
		url     string
		headers map[string]string
		want    string
	}{
		"an address":    {nil, server.URL, nil, "GET " + server.URL + "/"},
		"a name":        {nil, byName(server.URL), nil, "CONNECT " + address},
		"a listed name": {[]string{"localhost"}, byName(server.URL), nil, "GET " + byName(server.URL) + "/"},
		"a Host header": {nil, server.URL, map[string]string{"Host": "inner"}, "CONNECT " + address},
	} {
		proxy := tasktest.ServeProxy(t, server.URL)
		cfg := WorkerConfig{Proxy: strings.Replace(proxy.URL, "http://", " u:p%40ss@", 1), AllowHosts: tt.allow}
		require.NoError(t, callVia(t, cfg, tt.url, tt.headers), name)
		hit := proxy.All()[0]
		require.Equal(t, []string{tt.want, "Basic dTpwQHNz"}, []string{hit.Method + " " + hit.URI, hit.Header.Get("Proxy-Authorization")}, name)
	}
	var hosts []string
	for _, hit := range server.All() {
		hosts = append(hosts, hit.Host)
		require.Empty(t, hit.Header.Get("Proxy-Authorization"))
	}
	require.ElementsMatch(t, []string{byName(address), "inner"}, hosts)
}

func TestHTTPSGoesThroughATunnelAndAProxyMaySpeakIt(t *testing.T) {
	t.Parallel()
	var asked string
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked = r.RequestURI }))
	defer server.Close()
	proxy, trust := tasktest.ServeProxy(t, server.URL), server.Client().Transport.(*http.Transport).TLSClientConfig
	require.NoError(t, callVia(t, WorkerConfig{Proxy: proxy.URL, TLS: trust}, server.URL+"/a", nil))
	require.Equal(t, []string{"CONNECT", "/a"}, []string{proxy.All()[0].Method, asked})

	require.NoError(t, callVia(t, WorkerConfig{Proxy: server.URL, TLS: trust}, proxy.URL+"/b", nil))
	require.Equal(t, proxy.URL+"/b", asked)
}

func TestAProxyNeverHearsOfARefusedHost(t *testing.T) {
	t.Parallel()
	refused := tasktest.Serve(t, nil)
	allowed := tasktest.Serve(t, tasktest.Status(307, "Location", refused.URL))
	proxy := tasktest.ServeProxy(t, allowed.URL)
	cfg := WorkerConfig{Proxy: proxy.URL, AllowHosts: []string{strings.TrimPrefix(allowed.URL, "http://")}}
	for _, target := range []string{refused.URL, byName(refused.URL), proxy.URL, byName(allowed.URL)} {
		require.ErrorIs(t, callVia(t, cfg, target, nil), ErrForbidden, target)
	}
	require.Equal(t, []int{1, 1, 0}, []int{proxy.Len(), allowed.Len(), refused.Len()})
}

func TestANameBeyondASCIIIsJudgedAsTheProxyWouldGetIt(t *testing.T) {
	t.Parallel()
	proxy := tasktest.ServeProxy(t, tasktest.Serve(t, nil).URL)
	cfg := WorkerConfig{Proxy: proxy.URL, AllowHosts: []string{"api.test", "xn--bcher-kva.test"}}
	require.ErrorIs(t, callVia(t, cfg, "http://apİ.test", nil), ErrForbidden)
	require.Zero(t, proxy.Len())
	require.NoError(t, callVia(t, cfg, "http://Bücher.test", nil))
	require.Equal(t, "xn--bcher-kva.test:80", proxy.All()[0].URI)
}

func TestAProxysRefusalIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	proxy := tasktest.ServeProxy(t, "")
	err := callVia(t, WorkerConfig{Proxy: strings.Replace(proxy.URL, "//", "//u:s3cret@", 1)}, byName(tasktest.Serve(t, nil).URL), nil)
	require.ErrorContains(t, err, "the proxy made no tunnel: status 403")
	require.NotContains(t, err.Error(), "s3cret")
}

// This test calls only the decision, and opens no socket.
func TestWhatAProxyMayBeAskedFor(t *testing.T) {
	linkLocal := guarded[0].Addr().Next().String()
	for _, tt := range []struct{ allow, addresses, want string }{
		{"", linkLocal + " 10.0.0.1", "10.0.0.1"},
		{"", linkLocal, "link-local"},
		{"", "", "list the host"},
		{"10.0.0.0/8", "192.0.2.1", "allowed hosts"},
		{"h.test", "", "h.test"},
		{"h.test", "10.0.0.1 " + linkLocal, "link-local"},
	} {
		tr, err := newTransport(&WorkerConfig{Proxy: "unused:1", AllowHosts: strings.Fields(tt.allow)}, nil)
		require.NoError(t, err)
		tr.proxy.names.lookUp = resolving(strings.Fields(tt.addresses)...)
		if targets, err := tr.proxy.targets(t.Context(), "h.test", "80"); err != nil {
			require.ErrorContains(t, err, tt.want)
		} else {
			require.Equal(t, []string{tt.want}, targets)
		}
	}
}

type warnings []error

func (w *warnings) Observe(_ context.Context, e monitoring.Event) { *w = append(*w, e.Err) }

func TestSilentDNSHoldsUpOneRequestAndIsNamedOnce(t *testing.T) {
	t.Parallel()
	var warned warnings
	proxy := tasktest.ServeProxy(t, "")
	cr, err := newCaller(&WorkerConfig{Proxy: proxy.URL, AllowHosts: []string{"*.test"}, Concurrency: 1}, &warned)
	require.NoError(t, err)
	defer cr.transport.closeIdle()
	names, asked := &cr.transport.proxy.names, 0
	names.lookUp = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
		asked++
		<-ctx.Done()
		return nil, ctx.Err()
	}
	get := func(timeout time.Duration) error {
		c := &call{Event: Event{Task: builtin}, target: &url.URL{Scheme: "http", Host: "a.test"}}
		c.Task.Timeout = timeout
		return cr.exchange(t.Context(), c)
	}
	require.ErrorIs(t, get(time.Millisecond), context.DeadlineExceeded)
	for range 5 {
		require.NoError(t, get(time.Minute))
	}
	require.Equal(t, []int{5, 1, 1}, []int{proxy.Len(), asked, len(warned)})
	require.ErrorContains(t, warned[0], `DNS does not answer for host "a.test"`)

	names.lookUp = resolving("127.0.0.1")
	require.NotEmpty(t, names.optional(t.Context(), "b.test"), "another name is still looked up")
	require.Empty(t, names.optional(t.Context(), "a.test"))
	names.silent["a.test"] = time.Now().Add(-time.Second)
	require.NotEmpty(t, names.optional(t.Context(), "a.test"))
	require.Empty(t, names.silent)
}
