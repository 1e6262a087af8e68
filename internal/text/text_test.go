package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/text"
)

func TestPrintableEscapesWhatATerminalActsOn(t *testing.T) {
	require.Equal(t, "é \"\\x1b[2J\\r\n\\xff\\u202e", text.Printable("é \"\x1b[2J\r\n\xff\u202e"))
}

func FuzzText(f *testing.F) {
	f.Add("€€€€€\xff\x00\n")
	f.Fuzz(func(t *testing.T, s string) {
		cut := text.Cut(s, 10)
		require.True(t, utf8.ValidString(cut) && len(cut) <= 10, "%q", cut)
		line := text.OneLine(s)
		require.True(t, utf8.ValidString(line) && !strings.ContainsFunc(line, unicode.IsControl), "%q", line)
	})
}
