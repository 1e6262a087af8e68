package text_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/text"
)

func TestParseAge(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "7d": 168 * time.Hour, " 1D 12H\r\n": 36 * time.Hour, "0.5d": 12 * time.Hour,
		"": 0, "7": 0, "0s": 0, "-1h": 0, "-1d": 0, "1d-1h": 0, "d": 0, "1h1d": 0, "1w": 0, "999999d": 0,
	} {
		got, err := text.ParseAge(typed)
		require.Equal(t, want, got, "%q", typed)
		require.Equal(t, want == 0, err != nil, "%q", typed)
	}
}

func FuzzParseAge(f *testing.F) {
	f.Add("1d 12h")
	f.Add("106751d23h47m16s")
	f.Fuzz(func(t *testing.T, typed string) {
		age, err := text.ParseAge(typed)
		require.Equal(t, err == nil, age > 0)
	})
}
