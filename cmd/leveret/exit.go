package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// The exit codes, as the root command's help lists them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitNotFound    = 4
	exitInterrupted = 130
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// withCode gives err an exit code, unless it is nil or has one.
func withCode(code int, err error) error {
	if _, has := errors.AsType[exitError](err); has || err == nil {
		return err
	}
	return exitError{err, code}
}

// codeFailures makes exitFailed the default for what commands return. An error
// without a code is then cobra's own, about the command line.
func codeFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return withCode(exitFailed, run(cmd, args)) }
	}
	for _, sub := range cmd.Commands() {
		codeFailures(sub)
	}
}

func exitCode(ctx context.Context, err error) int {
	if ctx.Err() != nil {
		return exitInterrupted
	}
	if coded, ok := errors.AsType[exitError](err); ok {
		return coded.code
	}
	return exitUsage
}
