package main_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// binary is the built command, which every test drives as a user would.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "leveret-cmd-")
	if err != nil {
		panic(err)
	}
	finish := func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}
	binary = filepath.Join(dir, "leveret")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build the command: %v\n%s", err, out)
		finish(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(finish))
}

// command returns the command, with url as LEVERET_URL. The end of the test kills it.
func command(t *testing.T, url string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append(os.Environ(), "LEVERET_URL="+url, "LEVERET_MANAGEMENT_URL=")
	return cmd
}

// run runs the command to its end.
func run(t *testing.T, url, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	cmd := command(t, url, args...)
	cmd.Stdin = strings.NewReader(stdin)
	p := launch(t, cmd)
	code = p.wait()
	return p.stdout.String(), p.stderr.String(), code
}

// start runs the command in the background.
func start(t *testing.T, url string, args ...string) *process {
	t.Helper()
	return launch(t, command(t, url, args...))
}

type process struct {
	*os.Process
	stdout, stderr output
	wait           func() (code int)
}

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	require.NoError(t, cmd.Start())
	p.Process = cmd.Process
	p.wait = sync.OnceValue(func() int {
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	})
	t.Cleanup(func() { p.wait() })
	return p
}

// output can be read while the command writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
