package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveret-mq/leveret/internal/pace"
	"github.com/leveret-mq/leveret/internal/testing/childproc"
	"github.com/leveret-mq/leveret/task"
)

const atOnce = 32

// taskFor returns a task of 256 bytes that posts an order.
func taskFor(url string) []byte {
	head := fmt.Sprintf(`{"url":"%s/hook","delay":0,"body":`, url)
	return fmt.Appendf(nil, "%s%s}", head, orderOf(256-len(head)-1).encode())
}

// caller queues n copies of a task. Its start begins to run them, and its stop
// fails unless all are done with.
type caller func(ctx context.Context, l *lab, task []byte, n int) (start, stop func() error, err error)

// served is what the server reports: first its address, and then its rate.
type served struct {
	URL  string
	Rate float64
}

// serve is a child that answers n requests, timed from the first to the last. In
// this process it would favour the contenders that share a scheduler with it.
func serve(n int) error {
	all, began := newCountdown(n), sync.OnceValue(time.Now)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		began()
		_, _ = io.Copy(io.Discard, r.Body)
		all.tick()
	}))
	childproc.Report(served{URL: server.URL})
	<-all.done
	childproc.Report(served{Rate: float64(n) / time.Since(began()).Seconds()})
	select {} // The last answers are still to be written.
}

func calling(name string, call caller) contender {
	return contender{name, func(ctx context.Context, l *lab) (float64, error) {
		var url string
		var rate float64
		n, listening, ended := l.sized(40000, 1), make(chan struct{}), make(chan struct{})
		server, err := childproc.Start(memoryJob{Kind: "serve", N: n}, func(s served) {
			if s.URL != "" {
				url = s.URL
				close(listening)
			} else {
				rate = s.Rate
				close(ended)
			}
		})
		if err != nil {
			return 0, err
		}
		defer server.Kill()
		if err := pace.Await(ctx, listening); err != nil {
			return 0, err
		}
		start, stop, err := call(ctx, l, taskFor(url), n)
		if err != nil {
			return 0, err
		}
		calm(ctx)
		if err := start(); err != nil {
			return 0, err
		}
		if err := errors.Join(pace.Await(ctx, ended), stop()); err != nil {
			return 0, err
		}
		return rate, nil
	}}
}

func callLeveret(ctx context.Context, l *lab, body []byte, n int) (start, stop func() error, err error) {
	queue, err := l.queue(ctx, "", n, body)
	if err != nil {
		return nil, nil, err
	}
	conn, err := newConnection(l.direct)
	if err != nil {
		return nil, nil, err
	}
	worker, err := task.NewWorker(conn, task.WorkerConfig{Queues: []string{queue}, Concurrency: atOnce})
	return func() error { return errors.Join(conn.Start(ctx), worker.Start(ctx)) },
		func() error { return errors.Join(worker.Stop(ctx), conn.Stop(ctx), l.expect(ctx, queue, 0)) }, err
}

func callCommand(ctx context.Context, l *lab, body []byte, n int) (start, stop func() error, err error) {
	queue, err := l.queue(ctx, "", n, body)
	cmd := l.command(ctx, "work", "-q", queue, "-t", fmt.Sprint(atOnce), "--listen", "127.0.0.1:0")
	return cmd.Start, func() error { return errors.Join(cmd.Cancel(), cmd.Wait(), l.expect(ctx, queue, 0)) }, err
}

func callDirectly(ctx context.Context, _ *lab, body []byte, n int) (start, stop func() error, err error) {
	var taken atomic.Int64
	var workers errgroup.Group
	client := newPoster()
	start = func() error {
		for range atOnce {
			workers.Go(func() (err error) {
				for err == nil && taken.Add(1) <= int64(n) {
					err = client.post(ctx, body)
				}
				return err
			})
		}
		return nil
	}
	return start, workers.Wait, nil
}

// poster is the handler that a peer's user would write.
type poster struct{ http.Client }

func newPoster() *poster {
	return &poster{http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: atOnce}}}
}

func (p *poster) post(ctx context.Context, encoded []byte) error {
	var t struct {
		URL  string
		Body json.RawMessage
	}
	if err := json.Unmarshal(encoded, &t); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.URL, bytes.NewReader(t.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
