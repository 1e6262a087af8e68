package main_test

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/parktest"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/publisher"
)

// parked makes the queue "q" as a consumer would, with n messages parked.
func parked(t *testing.T, n int, edit func(int, *amqp.Publishing)) *testkit.Kit {
	t.Helper()
	k, app := apptest.SetUp(t)
	app.Declare(consumer.Config{Queue: "q"})
	parktest.Fill(t, k, "q", "q-error", n, edit)
	return k
}

// succeed runs a command that must exit with 0, and returns its standard output.
func succeed(t *testing.T, k *testkit.Kit, args ...string) string {
	t.Helper()
	stdout, stderr, code := run(t, k.URL, "", args...)
	require.Zero(t, code, stderr)
	return stdout
}

func TestListShowsTwentyAndSummarizesAll(t *testing.T) {
	k := parked(t, 30, func(i int, p *amqp.Publishing) {
		if i >= 25 {
			p.Headers["leveret-reason"], p.Headers["leveret-error"] = "error", "card declined"
		}
	})
	out := succeed(t, k, "errors", "list", "q")
	require.Regexp(t, `(?m)^19 +\d{4}-\S+ +4 +exhausted +order 19 failed +19$`, out)
	require.NotContains(t, out, "order 20 failed")
	require.Contains(t, out, "30 messages in q-error, the first 20 shown")
	require.Regexp(t, `(?m)^25 +\S+ +\S+ +exhausted +order # failed +\w{24}\n5 +\S+ +\S+ +error +card declined +\w{24}$`, out)

	require.Equal(t, 5, strings.Count(succeed(t, k, "errors", "list", "q", "--json", "--reason", " ERROR "), "\n"))
	require.Equal(t, 30, strings.Count(succeed(t, k, "errors", "list", "q", "--json", "--all", "--newer-than", "1D"), "\n"))
	require.Contains(t, succeed(t, k, "errors", "list", "q", "--older-than", "1d"), "no match among the 30 messages")
	require.Equal(t, 30, k.Ready("q-error"))
}

func TestALookSaysWhatItCost(t *testing.T) {
	k := parked(t, 3, nil)
	list := func(args ...string) string {
		_, stderr, code := run(t, k.URL, "", append([]string{"errors", "list", "q"}, args...)...)
		require.Zero(t, code, stderr)
		return stderr
	}
	require.Empty(t, list()+list())
	require.Contains(t, list(), "stored 3 messages anew")

	k.Policy("limit", "^old-error$", map[string]any{"delivery-limit": 0})
	k.Queue("old-error", amqp.Table{"x-queue-type": "quorum"})
	parktest.Fill(t, k, "q", "old-error", 2, nil)
	require.Contains(t, list("--error-queue", "old-error"), `warning: 2 of the messages that were read did not come back to "old-error"`)
}

func TestAnyBytesListSafelyAndReplayWhole(t *testing.T) {
	k, app := apptest.SetUp(t)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	bodies := [][]byte{every, {}, []byte("\u009b2J\u202e")}
	runs := apptest.Record(app, consumer.Config{Queue: "q", Workers: 1}, func(m consumer.Message[[]byte]) consumer.Result {
		if m.Replays == 0 {
			return consumer.Error(textError(m.Body))
		}
		return consumer.Ack()
	})
	for i, body := range bodies {
		app.Publish(publisher.Message{Queue: "q", ID: "\x1b[2J", Body: body})
		k.WaitReady("q-error", i+1)
	}

	table, lines := succeed(t, k, "errors", "list", "q"), succeed(t, k, "errors", "list", "q", "--json")
	require.False(t, strings.ContainsFunc(table+lines, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%q", table+lines)
	decoder := json.NewDecoder(strings.NewReader(lines))
	for _, body := range bodies {
		var listed struct {
			Body []byte `json:"body_base64"`
		}
		require.NoError(t, decoder.Decode(&listed))
		require.Equal(t, body, listed.Body)
	}

	require.Equal(t, "replayed 3 messages\n", succeed(t, k, "errors", "replay", "q", "--all"))
	for i, again := range runs.Await(t, 6)[3:] {
		require.Equal(t, string(bodies[i]), string(again.Body))
	}
}

type textError []byte

func (e textError) Error() string { return string(e) }

func TestAListOrReplayThatIsCutShortLosesNothing(t *testing.T) {
	const n = 200
	body := make([]byte, 1<<20)
	k := parked(t, n, func(_ int, p *amqp.Publishing) { p.Body = body })

	// Nothing reads past the first line, so the listing cannot have ended by itself.
	for _, kill := range []bool{true, false} {
		cmd := command(t, k.URL, "errors", "list", "q", "--all", "--json")
		pipe, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = bufio.NewReader(pipe).ReadString('\n')
		require.NoError(t, err)
		if kill {
			require.NoError(t, cmd.Process.Kill())
			require.Error(t, cmd.Wait())
		} else {
			require.NoError(t, pipe.Close())
			require.NoError(t, cmd.Wait(), "a closed pipe is no failure")
		}
		k.WaitReady("q-error", n)
	}

	replay := start(t, k.URL, "errors", "replay", "q", "--all", "--rate", "10")
	testkit.Eventually(t, func() bool { return k.Ready("q") >= 5 })
	require.NoError(t, replay.Kill())
	replay.wait()
	testkit.Eventually(t, func() bool { return k.Consumers("q-error") == 0 && k.Ready("q")+k.Ready("q-error") >= n })
	left := parktest.Drain(t, k, "q-error")
	require.NotEmpty(t, left, "the replay was killed midway")
	require.Subset(t, slices.Concat(left, parktest.Drain(t, k, "q")), parktest.IDs(n))
}

func TestTwentyFiveListsOfAForeignQuorumQueueLoseNothing(t *testing.T) {
	t.Parallel()
	k := testkit.New(t)
	k.Queue("failed", amqp.Table{"x-queue-type": "quorum"})
	parktest.Fill(t, k, "q", "failed", 3, nil)
	for range 25 {
		require.Contains(t, succeed(t, k, "errors", "list", "q", "--error-queue", "failed"), "3 messages in failed")
	}
	require.ElementsMatch(t, parktest.IDs(3), parktest.Drain(t, k, "failed"))
}

func TestReplayTakesOnlyWhatIsSelected(t *testing.T) {
	k := parked(t, 10, nil)
	require.Equal(t, "would replay 10 messages\n", succeed(t, k, "errors", "replay", "q", "--all", "--dry-run"))
	require.Equal(t, "replayed 2 messages\n", succeed(t, k, "errors", "replay", "q", "--id", "7, 9"))
	require.Equal(t, "replayed 1 message\n", succeed(t, k, "errors", "replay", "q", "--error", "ORDER 5"))
	began := time.Now()
	require.Equal(t, "replayed 3 messages\n", succeed(t, k, "errors", "replay", "q", "--older-than", "30m", "--limit", "3", "--rate", "10"))
	require.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
	require.Len(t, parktest.Drain(t, k, "q"), 6)
	require.Equal(t, 4, k.Ready("q-error"))
}

func TestPurgeAsksFirst(t *testing.T) {
	k := parked(t, 5, nil)
	for answer, want := range map[string]int{"": 2, "\n": 1, "no\n": 1} {
		_, stderr, code := run(t, k.URL, answer, "errors", "purge", "q", "--all")
		require.Equal(t, want, code, stderr)
		require.Contains(t, stderr, "Delete 5 messages from q-error")
	}
	require.Equal(t, 5, k.Ready("q-error"))

	stdout, _, _ := run(t, k.URL, " Y\r\n", "errors", "purge", "q", "--all", "--limit", "2")
	require.Equal(t, "purged 2 messages\n", stdout)
	require.Equal(t, "purged 3 messages\n", succeed(t, k, "errors", "purge", "q", "--all", "--yes"))
	k.WaitReady("q-error", 0)
}

func TestErrorsRefusesWhatWouldSelectTooMuch(t *testing.T) {
	k := parked(t, 1, nil)
	for want, args := range map[string][]string{
		"nothing is selected":  {"purge", "q", "--yes"},
		"--id is empty":        {"purge", "q", "--yes", "--all", "--id", ""},
		"--all is set":         {"purge", "q", "--yes", "--all", "--reason", "error"},
		"--limit is 0":         {"purge", "q", "--yes", "--all", "--limit", "0"},
		`"7" is not an age`:    {"purge", "q", "--yes", "--older-than", "7"},
		`--reason has "typo"`:  {"replay", "q", "--reason", "typo"},
		"work that has yet to": {"purge", "q", "--yes", "--all", "--error-queue", "q"},
		"one work queue":       {"list"},
	} {
		_, stderr, code := run(t, k.URL, "", append([]string{"errors"}, args...)...)
		require.Equal(t, 2, code, stderr)
		require.Contains(t, stderr, want)
	}
	_, stderr, code := run(t, k.URL, "", "errors", "list", "q-error")
	require.Equal(t, 4, code)
	require.Contains(t, stderr, "QUEUE is the work queue")
	require.Equal(t, 1, k.Ready("q-error"))
}

func TestAGroupOfTheSummaryCanBePurged(t *testing.T) {
	k := parked(t, 5, func(i int, p *amqp.Publishing) {
		p.Headers["leveret-error"] = []string{"HTTP 402", "HTTP 402 again"}[i%2]
	})
	var largest struct{ Key string }
	require.NoError(t, json.NewDecoder(strings.NewReader(succeed(t, k, "errors", "list", "q", "--summary", "--json"))).Decode(&largest))
	require.Equal(t, "purged 3 messages\n", succeed(t, k, "errors", "purge", "q", "--yes", "--group", strings.ToUpper(largest.Key)+"\r"))
	require.Equal(t, []string{"1", "3"}, parktest.Drain(t, k, "q-error"))
}

func TestReplayWithANewBody(t *testing.T) {
	k := parked(t, 3, func(i int, p *amqp.Publishing) {
		p.ContentType, p.MessageId = "application/json", []string{"one", "twin", "twin"}[i]
	})
	const fixed = "{\"n\": 9007199254740993}\r\n"
	for want, tt := range map[string]struct {
		stdin string
		args  []string
		code  int
	}{
		"is for one message": {fixed, []string{"--all"}, 2},
		"several parked":     {fixed, []string{"--id", "twin"}, 2},
		"no such message":    {fixed, []string{"--id", "none"}, 1},
		"it is empty":        {"", []string{"--id", "one"}, 2},
		"and this is not":    {`{"n":`, []string{"--id", "one"}, 2},
		"UTF-16":             {"\xff\xfe1\x00", []string{"--id", "one"}, 2},
	} {
		_, stderr, code := run(t, k.URL, tt.stdin, append([]string{"errors", "replay", "q", "--body", "-"}, tt.args...)...)
		require.Equal(t, tt.code, code, stderr)
		require.Contains(t, stderr, want)
	}
	file := filepath.Join(t.TempDir(), "fixed.json")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFF"+fixed), 0o600))
	require.Contains(t, succeed(t, k, "errors", "replay", "q", "--id", "one", "--body", file, "--dry-run"), "would replay")
	require.Equal(t, []int{0, 3}, []int{k.Ready("q"), k.Ready("q-error")})

	require.Equal(t, "replayed 1 message with a new body\n", succeed(t, k, "errors", "replay", "q", "--id", "one", "--body", file))
	got := k.Get("q")
	require.Equal(t, []string{"one", fixed}, []string{got.MessageId, string(got.Body)})
	require.Equal(t, []string{"twin", "twin"}, parktest.Drain(t, k, "q-error"))
}
