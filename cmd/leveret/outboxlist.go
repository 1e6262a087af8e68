package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/outbox"
)

type outboxLister struct {
	cmd       *cobra.Command
	limit     int
	all, json bool
}

func newOutboxList(b *broker) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [ID...] [FILTER...]",
		Short: "Show the messages that wait, and count them",
		Example: `  leveret outbox list
  leveret outbox list --state set-aside --all --json`,
	}
	l, flags := &outboxLister{cmd: cmd}, cmd.Flags()
	addOutboxRows(b, cmd, l.list)
	flags.IntVarP(&l.limit, "limit", "n", 20, "most `messages` to show; 0 shows all")
	flags.BoolVar(&l.all, "all", false, "show every message that matches")
	flags.BoolVar(&l.json, "json", false, "print one whole message a line")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
	return cmd
}

func (l *outboxLister) list(box *outbox.Box, filter outbox.Filter) error {
	if l.limit < 0 {
		return withCode(exitUsage, fmt.Errorf("--limit is %d; use 1 or more, or 0 for all", l.limit))
	}
	out, shown, cut := l.cmd.OutOrStdout(), 0, false
	table := newTable(out)
	for e, err := range box.List(l.cmd.Context(), filter) {
		if cut = err == nil && !l.all && l.limit > 0 && shown == l.limit; cut {
			break
		}
		if shown++; err == nil && l.json {
			err = printJSONLine(table.plain, newOutboxLine(&e))
		} else if err == nil {
			if shown == 1 {
				printRow(table, "ID", "STATE", "WRITTEN", "DUE", "TO", "REFUSALS", "ERROR", "BODY")
			}
			if printRow(table, outboxCells(&e)...); shown%tableRows == 0 {
				err = table.Flush()
			}
		}
		if err != nil {
			_ = table.Flush() // Or the output might end within a line.
			return err
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if cut {
		_, _ = fmt.Fprintf(l.cmd.ErrOrStderr(), "stopped at %d; --all shows every match\n", shown)
	}
	if l.json {
		return nil
	}
	backlog, err := box.Backlog(l.cmd.Context())
	if err == nil {
		_, err = fmt.Fprintf(out, "the outbox holds %d due, %d delayed and %d set aside\n", backlog.Due, backlog.Delayed, backlog.SetAside)
	}
	return err
}

func outboxCells(e *outbox.Entry) []any {
	const refusalWidth = 160 // The broker's reason comes last.
	m, state := &e.Message, string(e.State)
	if e.MaybeSent {
		state += " (maybe sent)"
	}
	body := m.Body.([]byte)
	preview := fmt.Sprintf("(%d bytes)", len(body))
	if utf8.Valid(body) {
		preview = text.Cell(text.Cut(string(body[:min(len(body), 8*bodyWidth)]), 4*bodyWidth), bodyWidth)
	}
	to := cmp.Or(m.Queue, strings.TrimSpace(m.Exchange+" "+m.Key))
	return []any{
		text.Cell(m.ID, idWidth), state, clock(e.CreatedAt), clock(e.DueAt), text.Cell(to, errorWidth), e.Refusals, text.Cell(e.Error, refusalWidth), preview,
	}
}

type outboxLine struct {
	ID        string       `json:"id"`
	State     outbox.State `json:"state"`
	MaybeSent bool         `json:"maybe_sent,omitempty"`
	CreatedAt time.Time    `json:"created_at"`
	DueAt     time.Time    `json:"due_at,omitzero"`
	Refusals  int          `json:"refusals,omitempty"`
	Error     string       `json:"error,omitempty"`

	Queue           string         `json:"queue,omitempty"`
	Exchange        string         `json:"exchange,omitempty"`
	Key             string         `json:"key,omitempty"`
	Timestamp       int64          `json:"timestamp"`
	Type            string         `json:"type,omitempty"`
	CorrelationID   string         `json:"correlation_id,omitempty"`
	ReplyTo         string         `json:"reply_to,omitempty"`
	AppID           string         `json:"app_id,omitempty"`
	UserID          string         `json:"user_id,omitempty"`
	Priority        uint8          `json:"priority,omitempty"`
	ExpirationMS    int64          `json:"expiration_ms,omitempty"`
	ContentType     string         `json:"content_type,omitempty"`
	ContentEncoding string         `json:"content_encoding,omitempty"`
	Headers         map[string]any `json:"headers,omitempty"`
	Body            string         `json:"body,omitempty"`
	BodyBase64      []byte         `json:"body_base64,omitempty"` // In place of Body, when that is not text.
}

func newOutboxLine(e *outbox.Entry) outboxLine {
	m := &e.Message
	line := outboxLine{
		ID: m.ID, State: e.State, MaybeSent: e.MaybeSent, CreatedAt: e.CreatedAt, DueAt: e.DueAt, Refusals: e.Refusals, Error: e.Error,
		Queue: m.Queue, Exchange: m.Exchange, Key: m.Key, Timestamp: m.Timestamp.Unix(), Type: m.Type, CorrelationID: m.CorrelationID,
		ReplyTo: m.ReplyTo, AppID: m.AppID, UserID: m.UserID, Priority: m.Priority, ExpirationMS: m.Expiration.Milliseconds(),
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Headers: m.Headers, BodyBase64: m.Body.([]byte),
	}
	if utf8.Valid(line.BodyBase64) {
		line.Body, line.BodyBase64 = string(line.BodyBase64), nil
	}
	return line
}
