package task

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leveret-mq/leveret/internal/text"
)

const maxURLBytes = 1 << 20

// parseURL reads a task's URL, or with a base, that of a redirect. Its errors
// continue a sentence, and unlike those of net/url they quote nothing.
func parseURL(base *url.URL, raw string) (*url.URL, error) {
	switch raw = text.Trim(raw); {
	case raw == "":
		return nil, errors.New("is missing or empty")
	case len(raw) > maxURLBytes:
		return nil, fmt.Errorf("is over the limit of %d bytes", maxURLBytes)
	case !utf8.ValidString(raw):
		return nil, errors.New("is not UTF-8 text")
	}
	u, err := url.Parse(raw)
	if err != nil {
		return nil, errors.New("is malformed; it must start with http:// or https://, with any % or special character in a password percent-encoded")
	}
	if base != nil {
		u = base.ResolveReference(u)
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("must start with http:// or https://")
	}
	if u.Hostname() == "" {
		return nil, errors.New("has no host")
	}
	if n, err := strconv.ParseUint(port(u), 10, 16); err != nil || n == 0 {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	u.RawQuery = escape(u.RawQuery) // net/http would send a space as it is, and break the request line.
	return u, nil
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// sameHost reports whether what was meant for from may go to to as well. That
// holds for one scheme, name and port, and for the usual move from http to https.
func sameHost(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	if from.Scheme == to.Scheme {
		return port(from) == port(to)
	}
	return to.Scheme == "https" && port(from) == "80" && port(to) == "443"
}

// escape percent-encodes every byte that is not visible ASCII.
func escape(s string) string {
	hidden := func(r rune) bool { return r <= ' ' || r > '~' }
	if !strings.ContainsFunc(s, hidden) {
		return s
	}
	var out []byte
	for _, b := range []byte(s) {
		if hidden(rune(b)) {
			out = fmt.Appendf(out, "%%%02X", b)
		} else {
			out = append(out, b)
		}
	}
	return string(out)
}
