package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/leveret-mq/leveret/task"
)

// fieldFlags are the flags that set a task's fields. Values are kept and read
// later, because the flag parser would quote a bad one, secret header and all.
type fieldFlags struct{ given []fieldFlag }

type fieldFlag struct{ flag, field, value string }

func addFieldFlags(flags *pflag.FlagSet, delayUsage string) *fieldFlags {
	f := &fieldFlags{}
	f.add(flags, "method", "X", "", "`method`: GET, POST, PUT, PATCH or DELETE (default GET, or POST with a body)")
	f.add(flags, "header", "H", "headers", "extra `header`, as \"Name: value\"; repeat for more")
	f.add(flags, "delay", "", "", delayUsage)
	f.add(flags, "retrylimit", "", "", "`retries` after the first run, or -1 for no limit (default 3)")
	f.add(flags, "retrydelay", "", "", "`seconds` before a retry, or a list such as 10,1m,1h whose last repeats (default 120)")
	f.add(flags, "maxts", "", "", "`time` after which no request starts, in Unix seconds or RFC 3339")
	f.add(flags, "timeout", "", "", "`seconds` for the whole exchange, 1 to 3600 (default 10)")
	f.add(flags, "failqueue", "", "", "`queue` for a failed task (default QUEUE-error)")
	f.add(flags, "maxredirects", "", "", "most `redirects` to follow (default 10)")
	return f
}

// add makes a flag. An empty field means the one of the flag's name.
func (f *fieldFlags) add(flags *pflag.FlagSet, name, short, field, usage string) {
	flags.FuncP(name, short, usage, func(value string) error {
		f.given = append(f.given, fieldFlag{name, cmp.Or(field, name), value})
		return nil
	})
}

func (f *fieldFlags) task() (t task.Task, _ error) {
	for _, g := range f.given {
		if err := t.Set(g.field, g.value); err != nil {
			return t, withCode(exitUsage, fmt.Errorf("--%s: %w", g.flag, err))
		}
	}
	return t, nil
}
