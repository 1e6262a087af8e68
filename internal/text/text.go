// Package text bounds and cleans text that comes from users.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Cut returns s as valid UTF-8 of at most limit bytes, marking a cut with "...".
func Cut(s string, limit int) string {
	const mark = "..."
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
	}
	return strings.ToValidUTF8(s, "?")
}

// OfError returns the text of err, cut to limit bytes, or "" for nil.
func OfError(err error, limit int) string {
	if err == nil {
		return ""
	}
	return Cut(fmt.Sprint(err), limit) // fmt survives an Error method that panics, as a typed nil's does.
}

// Trim removes the white space and byte-order mark that files and shells leave
// around a setting.
func Trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

// Printable escapes, as Go source would, all in s that a terminal might act on,
// except line feeds.
func Printable(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = OneLine(line)
	}
	return strings.Join(lines, "\n")
}

// OneLine is Printable with line feeds escaped too.
func OneLine(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r != utf8.RuneError && unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}
