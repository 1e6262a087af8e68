package task_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
	"github.com/leveret-mq/leveret/task"
)

func mockClient(t *testing.T, defaults task.Task) (*task.Client, *mock.Publisher) {
	t.Helper()
	pub := &mock.Publisher{}
	client, err := task.NewClient(pub, task.ClientConfig{Defaults: defaults})
	require.NoError(t, err)
	return client, pub
}

// sendFile returns the tasks that input puts in a queue.
func sendFile(t *testing.T, input io.Reader) ([]task.Task, error) {
	t.Helper()
	client, pub := mockClient(t, task.Task{})
	batch, err := client.Read("q", input)
	if err != nil {
		return nil, err
	}
	defer batch.Close()
	require.NoError(t, batch.Send(t.Context(), nil))
	require.Len(t, pub.Messages(), batch.Len())
	return mock.Bodies[task.Task](pub, "q")
}

func TestSendAppliesTheDelayAndLeavesUnsetFieldsToTheWorker(t *testing.T) {
	client, pub := mockClient(t, task.Task{})
	require.NoError(t, client.Send(t.Context(), "q", task.Task{URL: somewhere + "?a&b"}, task.Task{URL: somewhere, ID: "7", Delay: new(time.Duration(0))}))
	sent := pub.Messages()
	require.Equal(t, `{"url":"`+somewhere+`?a&b"}`, string(sent[0].Body.([]byte)))
	require.Equal(t, []time.Duration{3 * time.Second, 0}, []time.Duration{sent[0].Delay, sent[1].Delay})
	require.Equal(t, []string{task.MessageType, "7"}, []string{sent[1].Type, sent[1].ID})
}

func TestClientDefaultsFillOnlyWhatIsUnset(t *testing.T) {
	client, pub := mockClient(t, task.Task{Method: "get", RetryLimit: new(9), Headers: map[string]string{"a": "default", "b": "default"}})
	own := task.Task{URL: somewhere, Body: "x", RetryLimit: new(0), Headers: map[string]string{"a": "own"}}
	require.NoError(t, client.Send(t.Context(), "q", own))
	require.Len(t, own.Headers, 1)
	batch, err := client.Read("q", strings.NewReader(with(`"body":"x","retrylimit":0,"headers":{"a":"own"}`)))
	require.NoError(t, err)
	require.NoError(t, batch.Send(t.Context(), nil))

	sent, err := mock.Bodies[task.Task](pub, "q")
	require.NoError(t, err)
	want := task.Task{URL: somewhere, Method: "POST", Body: "x", RetryLimit: new(0), Headers: map[string]string{"A": "own", "B": "default"}}
	require.Equal(t, []task.Task{want, want}, sent)
}

func TestOneInvalidTaskKeepsAllFromBeingSent(t *testing.T) {
	client, pub := mockClient(t, task.Task{})
	for want, bad := range map[string]task.Task{
		`"delay"`:     {Delay: new(publisher.MaxDelay + 125*time.Millisecond)},
		`"timeout"`:   {Timeout: 10},
		`"body"`:      {Body: "\xff"},
		`"failqueue"`: {FailQueue: "q"},
		"twice":       {Headers: map[string]string{"a": "1", "A": "2"}},
		"ID":          {ID: strings.Repeat("x", 256)},
		"16 MiB":      {Body: strings.Repeat("x", 16<<20)},
	} {
		bad.URL = somewhere
		err := client.Send(t.Context(), "q", task.Task{URL: somewhere}, bad)
		require.ErrorIs(t, err, publisher.ErrInvalid)
		require.ErrorContains(t, err, "index 1")
		require.ErrorContains(t, err, want)
	}
	require.ErrorIs(t, client.Send(t.Context(), "", task.Task{URL: somewhere}), publisher.ErrInvalid)
	require.Empty(t, pub.Messages())
}

func TestReadFindsTheSameTasksHoweverTheFileIsLaidOut(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{`"`, `\`, "{", "}", "[", "]", ",", "\n", "é", "😀", " "}
	want := make([]task.Task, 50)
	var lines, indented string
	for i := range want {
		want[i] = task.Task{URL: somewhere, Headers: map[string]string{"A": "}"}}
		for range random.IntN(12) {
			want[i].Body += pieces[random.IntN(len(pieces))]
		}
		line, _ := json.Marshal(want[i])
		block, _ := json.MarshalIndent(want[i], "", "\t")
		lines, indented = lines+string(line)+"\n", indented+string(block)
	}
	array, _ := json.MarshalIndent(want, "", " ")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)

	for name, file := range map[string]string{
		"lines": lines, "no last line end": strings.TrimSpace(lines), "indented": indented, "array": string(array), "UTF-16": utf16,
		"Windows": "\uFEFF\r\n" + strings.ReplaceAll(lines, "\n", " \r\n\r\n"),
	} {
		for _, r := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
			got, err := sendFile(t, r)
			require.NoError(t, err, name)
			require.Equal(t, want, got, name)
		}
	}
}

func TestReadNamesTheLineAndTheField(t *testing.T) {
	good := with(`"delay":0`)
	for input, want := range map[string]string{
		good + "\r\n\r\n" + with(`"timeout":0`) + "\n{}":        `line 3: field "timeout" is 0; use 1 to 3600 seconds` + "\n" + `line 4: field "url"`,
		"[\n" + good + ",\n" + with("\n\n\"Method\":1\n") + "]": `line 5: field "method"`,
		good + "\n" + good[:len(good)-1] + "\n" + good:          "line 2: the task is not valid JSON",
		good + "\n" + good[:12] + "\n" + good:                   "line 2: the task is not valid JSON",
		"{\n\"a\":1,\n\"b\":oops}":                              "line 3: the task is not valid JSON",
		"[" + good + "\n" + good + "]":                          `line 2: the task must be followed by ","`,
		"[" + good + ",\n":                                      `no closing "]"`,
		good + "\nurl,method\n":                                 `line 2: the task starts with "u"`,
		"\n" + with("\"body\":\"\xe9\""):                        "line 2: the task is not UTF-8",
		" \n":                                                   "the input is empty",
		"\n" + with(`"body":"`+strings.Repeat("x", 17<<20)+`"`): "line 2: the task is over the limit of 16 MiB",
	} {
		_, err := sendFile(t, strings.NewReader(input))
		require.ErrorIs(t, err, publisher.ErrInvalid, want)
		require.ErrorContains(t, err, want)
	}
	_, err := sendFile(t, strings.NewReader(strings.Repeat("{}\n", 1000)))
	require.Equal(t, 10, strings.Count(err.Error(), "line "))

	_, err = sendFile(t, io.MultiReader(strings.NewReader(good+"\n"), iotest.ErrReader(io.ErrClosedPipe)))
	require.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestALargeBatchKeepsItsOrderAndSaysWhereItFailed(t *testing.T) {
	t.Parallel()
	const count, failing = 1500, 1400 // Enough to spill into a file.
	var file bytes.Buffer
	for i := range count {
		fmt.Fprintf(&file, "%s\n\n", with(fmt.Sprintf(`"n":%d,"body":%q`, i, strings.Repeat("x", 7000))))
	}
	lines := strings.Fields(file.String())
	client, pub := mockClient(t, task.Task{})
	batch, err := client.Read("q", &file)
	require.NoError(t, err)
	defer func() { require.NoError(t, batch.Close()) }()
	pub.FailFunc(func(m publisher.Message) error {
		if string(m.Body.([]byte)) == lines[failing] {
			return publisher.ErrRejected
		}
		return nil
	})

	var progress []int
	err = batch.Send(t.Context(), func(sent int) { progress = append(progress, sent) })
	require.ErrorIs(t, err, publisher.ErrRejected)
	require.ErrorContains(t, err, "sent 1499 of 1500 tasks; the first to fail was number 1401, on line 2801")
	require.Len(t, progress, 2)
	for i, m := range pub.Messages()[:failing] {
		require.True(t, lines[i] == string(m.Body.([]byte)), "task %d", i)
	}
}

// FuzzRead holds the splitter to what encoding/json makes of the same file.
func FuzzRead(f *testing.F) {
	one := with(`"body":{"a":[{"b":"\"}\\"}]}`)
	for _, seed := range []string{one, one + "\r\n" + one, "[" + one + " , " + one + "]", "[]", `{"a":{`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > 0 && data[0] >= 0xef {
			return // encoding/json knows no byte-order marks.
		}
		var want []task.Task
		var refused error
		for decoder := json.NewDecoder(bytes.NewReader(data)); refused == nil; {
			var value json.RawMessage
			var some []task.Task
			if refused = decoder.Decode(&value); refused == nil && value[0] != '[' {
				value = fmt.Appendf(nil, "[%s]", value)
			}
			if refused == nil {
				refused = json.Unmarshal(value, &some)
			}
			want = append(want, some...)
		}
		got, err := sendFile(t, iotest.HalfReader(bytes.NewReader(data)))
		if err == nil {
			require.Equal(t, io.EOF, refused)
			require.Equal(t, want, got)
		} else if len(want) > 0 && !strings.Contains(err.Error(), "run again") {
			require.NotEqual(t, io.EOF, refused, "refused with: %v", err)
		}
	})
}
