package errorqueue

import (
	"time"

	"github.com/leveret-mq/leveret/internal/text"
	"github.com/leveret-mq/leveret/monitoring"
)

// The reasons for which something other than a consumer parks a message. Package
// monitoring has those of a consumer.
const (
	ReasonRejected      monitoring.Reason = "rejected"       // Another program rejected it.
	ReasonExpired       monitoring.Reason = "expired"        // It expired in the work queue.
	ReasonMaxLength     monitoring.Reason = "maxlen"         // The work queue was full.
	ReasonDeliveryLimit monitoring.Reason = "delivery_limit" // The broker gave up delivering it.
	ReasonUndeliverable monitoring.Reason = "undeliverable"  // Its destination was gone after a delay.
	ReasonUnknown       monitoring.Reason = "unknown"        // Other software parked it.
)

// Reasons returns every reason that a message can have.
func Reasons() []monitoring.Reason {
	return []monitoring.Reason{
		monitoring.ReasonError, monitoring.ReasonExhausted, monitoring.ReasonUndecodable, monitoring.ReasonCrashed, monitoring.ReasonOversized,
		ReasonRejected, ReasonExpired, ReasonMaxLength, ReasonDeliveryLimit, ReasonUndeliverable, ReasonUnknown,
	}
}

// Message is a parked message as it was first published, and why it is parked.
// Its text is the sender's: escape it before showing it on a terminal.
type Message struct {
	// ID is the publisher's. A message without one is listed and selected under
	// "sha256-" and the start of its body's hash.
	ID string

	Queue  string // Queue is where it failed.
	Reason monitoring.Reason
	Error  string

	// ParkedAt falls back on Timestamp for a message that other software parked.
	// It is zero if there is neither.
	ParkedAt time.Time

	Attempts int // Attempts counts the runs since it was published or last replayed.
	Replays  int

	Exchange, Key string
	Body          []byte
	Headers       map[string]any // Headers are the publisher's. Nested tables are map[string]any.

	Timestamp                                                                 time.Time
	CorrelationID, ReplyTo, Type, AppID, UserID, ContentType, ContentEncoding string
	Priority                                                                  uint8
	Expiration                                                                time.Duration
}

// Preview returns the start of the body as one line of up to width characters
// that is safe on a terminal.
func (m Message) Preview(width int) string {
	const widestRune = 4
	return text.Cell(string(m.Body[:min(len(m.Body), widestRune*(max(width, 0)+1))]), width)
}
