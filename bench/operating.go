package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/leveret-mq/leveret/admin"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/dashboard"
	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/pace"
)

// operation is one thing that an operator does to some queues, through each interface.
type operation struct {
	library func(ctx context.Context, l *lab, queues []string) error
	command []string // The queues' names follow.
	console func(c console, queue string) error
}

// operating times them on a little and on much.
func operating() (all []work) {
	everything := errorqueue.Options{All: true}
	onParked := func(do func(context.Context, *errorqueue.Queue) (errorqueue.Result, error)) func(context.Context, *lab, []string) error {
		return func(ctx context.Context, l *lab, queues []string) error {
			q, err := errorqueue.New(l.admin.conn, errorqueue.Config{Queue: queues[0]})
			if err == nil {
				_, err = do(ctx, q)
			}
			return err
		}
	}
	list := operation{
		onParked(func(ctx context.Context, q *errorqueue.Queue) (errorqueue.Result, error) {
			var summary errorqueue.Summary
			return q.List(ctx, everything, func(m errorqueue.Message) error { summary.Add(m); return nil })
		}),
		[]string{"errors", "list"},
		func(c console, queue string) error { return c.visit("failures?queue="+queue, nil) },
	}
	replay := operation{
		onParked(func(ctx context.Context, q *errorqueue.Queue) (errorqueue.Result, error) {
			return q.Replay(ctx, everything)
		}),
		[]string{"errors", "replay", "--all"},
		func(c console, queue string) error { return c.changeAll("replay", queue) },
	}
	purge := operation{
		onParked(func(ctx context.Context, q *errorqueue.Queue) (errorqueue.Result, error) {
			return q.Purge(ctx, everything)
		}),
		[]string{"errors", "purge", "--all", "--yes"},
		func(c console, queue string) error { return c.changeAll("delete", queue) },
	}
	for _, n := range []int{10, 30000} {
		of := " " + figure(float64(n)) + " failed messages"
		all = append(all, list.work("list"+of, parkedIn(n, 0, n)), replay.work("replay"+of, parkedIn(n, n, 0)), purge.work("purge"+of, parkedIn(n, 0, 0)))
	}

	status := operation{
		func(ctx context.Context, l *lab, queues []string) error {
			_, err := admin.New(l.admin.conn, admin.Config{}).Report(ctx, queues...)
			return err
		},
		[]string{"status"},
		func(c console, _ string) error { return c.visit("", nil) },
	}
	pause := operation{
		func(ctx context.Context, l *lab, queues []string) error {
			return admin.New(l.admin.conn, admin.Config{}).Pause(ctx, queues[0], admin.Pause{})
		},
		[]string{"pause"},
		func(c console, queue string) error { return c.visit("pause?queue="+queue, url.Values{}) },
	}
	return append(all, status.work("status of one queue", idleQueues(1)), status.work("status of 50 queues", idleQueues(50)), pause.work("pause", idleQueues(1)))
}

// scene makes the queues for an operation. Its check follows the operation.
type scene func(context.Context, *lab) (queues []string, check func() error, err error)

func parkedIn(n, replayed, left int) scene {
	return func(ctx context.Context, l *lab) ([]string, func() error, error) {
		queue, err := l.parked(ctx, n)
		return []string{queue}, func() error { return errors.Join(l.expect(ctx, queue, replayed), l.expect(ctx, queue+"-error", left)) }, err
	}
}

func idleQueues(n int) scene {
	return func(ctx context.Context, l *lab) (queues []string, check func() error, err error) {
		queues = make([]string, n)
		for i := 0; i < n && err == nil; i++ {
			queues[i], err = l.declare(ctx, consumer.Config{})
		}
		return queues, func() error { return nil }, err
	}
}

func (o operation) work(name string, set scene) work {
	timed := func(name string, do func(context.Context, *lab, []string) error) contender {
		return contender{name, func(ctx context.Context, l *lab) (float64, error) {
			queues, check, err := set(ctx, l)
			if err != nil {
				return 0, err
			}
			calm(ctx)
			began := time.Now()
			err = do(ctx, l, queues)
			return time.Since(began).Seconds() * 1000, errors.Join(err, check())
		}}
	}
	return work{name: "Operating, " + name, unit: "ms", smaller: true, contenders: []contender{
		timed("library", o.library),
		timed("command", func(ctx context.Context, l *lab, queues []string) error {
			return finish(l.command(ctx, append(o.command[:len(o.command):len(o.command)], queues...)...))
		}),
		timed("console", func(ctx context.Context, l *lab, queues []string) error {
			h, err := dashboard.New(l.admin.conn, dashboard.Config{
				Queues: queues, Authorize: func(*http.Request) (string, dashboard.Role) { return "bench", dashboard.Operator },
			})
			if err != nil {
				return err
			}
			server := httptest.NewServer(h)
			defer server.Close()
			return errors.Join(h.Start(ctx), o.console(console{ctx, server}, queues[0]), h.Stop(ctx))
		}),
	}}
}

// console is a browser's side of one.
type console struct {
	ctx    context.Context
	server *httptest.Server
}

func (c console) changeAll(route, queue string) error {
	return c.visit(fmt.Sprintf("%s?queue=%s&all=1&as-of=%d", route, queue, time.Now().UnixNano()), url.Values{"confirm": {"1"}})
}

// visit posts form, unless that is nil, and updates the page while it says that it is busy.
func (c console) visit(path string, form url.Values) error {
	address, method := c.server.URL+"/"+path, http.MethodPost
	if form == nil {
		method = http.MethodGet
	}
	for {
		request, err := http.NewRequestWithContext(c.ctx, method, address, strings.NewReader(form.Encode()))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := c.server.Client().Do(request)
		if err != nil {
			return err
		}
		page, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", path, response.Status)
		}
		if err != nil || !strings.Contains(string(page), `data-live="busy"`) {
			return err
		}
		address, method, form = response.Request.URL.String(), http.MethodGet, nil
		pace.Sleep(c.ctx, 50*time.Millisecond)
	}
}
