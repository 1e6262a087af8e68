package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"strings"
	"unicode"

	"github.com/leveret-mq/leveret/dashboard"
	"github.com/leveret-mq/leveret/internal/text"
)

const (
	minUISecret = 16 // Nothing slows a guesser down, so its length must.
	maxUserName = 100
)

// readUISecret returns "" if the operator has given none.
func readUISecret(file string, fromFile bool) (string, error) {
	source, secret := "$LEVERET_UI_SECRET", os.Getenv("LEVERET_UI_SECRET")
	if fromFile {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("--secret-file: %w", err)
		}
		source, secret = "--secret-file", string(content)
	} else if secret == "" {
		return "", nil
	}
	switch secret = text.Trim(secret); {
	case len(secret) < minUISecret:
		return "", fmt.Errorf("%s: the secret has %d characters; use %d or more, such as from \"openssl rand -hex 16\"", source, len(secret), minUISecret)
	case strings.ContainsFunc(secret, unicode.IsControl):
		return "", fmt.Errorf("%s: the secret cannot be typed; use one line of UTF-8 text", source)
	}
	return secret, nil
}

// gate lets in those who know the operator's secret, or else those who have
// followed the link with a random token. It is the console's sign-in page too.
type gate struct {
	secret string
	token  string // Set only without a secret.
	cookie string // Its name has the port, since browsers share cookies between ports.
	owner  string // The user who has the link.
	home   string
}

func newGate(secret string, port int) *gate {
	if secret != "" {
		return &gate{secret: secret}
	}
	return &gate{token: rand.Text(), cookie: fmt.Sprint("leveret-", port), owner: cmp.Or(localUser(), "operator")}
}

// entrance returns the path and query of the link.
func (g *gate) entrance() string {
	if g.token == "" {
		return g.home
	}
	return g.home + "?token=" + g.token
}

func (g *gate) authorize(r *http.Request) (string, dashboard.Role) {
	if name, password, ok := r.BasicAuth(); ok && g.secret != "" && sameSecret(text.Trim(password), g.secret) {
		return cmp.Or(text.Cut(text.Trim(name), maxUserName), "operator"), dashboard.Operator
	}
	// The link goes to ServeHTTP even with the cookie, to get the token out of the address bar.
	if cookie, err := r.Cookie(g.cookie); err == nil && g.token != "" && sameSecret(cookie.Value, g.token) && !g.isLink(r) {
		return g.owner, dashboard.Operator
	}
	return "", dashboard.None
}

func (g *gate) isLink(r *http.Request) bool {
	return g.token != "" && sameSecret(r.URL.Query().Get("token"), g.token)
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case g.secret != "":
		w.Header().Set("WWW-Authenticate", `Basic realm="Leveret", charset="UTF-8"`)
		http.Error(w, "Sign in with your own name, and the console's secret as the password.", http.StatusUnauthorized)
	case g.isLink(r):
		http.SetCookie(w, &http.Cookie{Name: g.cookie, Value: g.token, Path: g.home, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, g.home, http.StatusSeeOther)
	default:
		http.Error(w, "Open the link that leveret ui printed. It is a new one at each start.", http.StatusForbidden)
	}
}

func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
