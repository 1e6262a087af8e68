package errorqueue

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveret-mq/leveret/internal/broker/wire"
)

// HeaderEdited marks a message whose body was replaced by [Queue.Edit]. It holds
// the time of the last edit in RFC 3339. Handlers see it among the headers.
const HeaderEdited = "x-leveret-edited"

// ErrGone means that the message to edit is not parked: it has been replayed or
// purged, or another reader holds it.
var ErrGone = errors.New("the message is no longer parked")

// Edit replays the message with the given [Message.Ref], with body in place of its
// own. It keeps its id, route, properties and headers, and gains [HeaderEdited].
// If its content encoding is gzip and body is not, body is compressed.
//
// The original is removed once the broker has confirmed the copy. Repeating an
// edit gives [ErrGone], even if the copy has been parked in its turn.
func (q *Queue) Edit(ctx context.Context, ref string, body []byte) error {
	opts := Options{Filter: Filter{Refs: []string{ref}}, Limit: 1}
	result, err := q.change(ctx, "edit", opts, &edit{replay: replay{Queue: q}, body: body})
	if err == nil && result.Count == 0 {
		return fmt.Errorf("error queue %q: %w", q.cfg.ErrorQueue, ErrGone)
	}
	return err
}

// edit is the action that replays one message with another body.
type edit struct {
	replay
	body []byte
}

func (e *edit) take(ctx context.Context, p *pass, selected []*parked) error {
	for _, m := range selected {
		r := m.received
		r.Body, r.Headers = encoded(e.body, r.ContentEncoding), amqp.Table{}
		maps.Copy(r.Headers, m.received.Headers)
		r.Headers[HeaderEdited] = stamp(time.Now())
		m.edited = &r
	}
	return e.replay.take(ctx, p, selected)
}

func encoded(body []byte, encoding string) []byte {
	if !wire.NamesGzip(encoding) || wire.IsGzip(body) {
		return body
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(body) // A buffer takes everything.
	_ = w.Close()
	return out.Bytes()
}
