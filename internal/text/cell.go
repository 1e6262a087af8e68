package text

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Cell is [OneLine] cut to width characters, marking a cut with "...".
func Cell(s string, width int) string {
	const mark = "..."
	line := []rune(OneLine(s))
	if width = max(width, len(mark)); len(line) > width {
		return string(line[:width-len(mark)]) + mark
	}
	return string(line)
}

// PrintableJSON escapes what package json leaves as it is and a terminal might
// act on, such as DEL and the C1 controls. Compact JSON keeps its meaning.
func PrintableJSON(compact []byte) string {
	if !slices.ContainsFunc(compact, func(c byte) bool { return c < ' ' || c > '~' }) {
		return string(compact)
	}
	var b strings.Builder
	b.Grow(len(compact))
	for _, r := range string(compact) {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
