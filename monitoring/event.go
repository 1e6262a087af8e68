package monitoring

import "time"

// Event is one thing that happened. Fields that do not apply to its Kind are zero.
type Event struct {
	Kind Kind
	Err  error

	// These describe a message.
	Queue         string
	Exchange, Key string
	ID            string
	Attempt       int
	Body          []byte        // Body is raw and read-only. Clone it to keep it.
	Duration      time.Duration // Duration is the handler's time, or the wait for a confirm.
	Delay         time.Duration // Delay is the wait before the message runs next.
	Parked        bool          // Parked says that the error queue has confirmed the message.
	Reason        Reason        // Reason says why it was parked, or discarded.
	Stack         string        // Stack is that of a panic.
	WasStuck      bool          // WasStuck marks the Finished event that ends a Stuck one.
	Outcome       Outcome       // Outcome is that of a publish.

	// Cause is the subject of a Held or Released event.
	Cause Cause

	// These describe an Operated event: who did what, to how many messages.
	User, Action string
	Count        int

	// These describe a Backlog event, whose Duration is the age of the oldest row
	// that is due. Count is the number of rows that are due.
	Delayed, SetAside int

	// These describe a Connection event.
	Name            string // Name is the configured name of the connection, schedule or outbox.
	Socket          string // Socket is "publish" or "consume".
	State, Previous State
}

// Kind says what an [Event] reports. Later versions may add kinds.
type Kind string

// Each delivery ends in one of these results. A result that needs a copy of
// the message is reported once the broker has confirmed the copy.
const (
	Success     Kind = "success"
	Retry       Kind = "retry"
	Snooze      Kind = "snooze"
	Timeout     Kind = "timeout"
	Error       Kind = "error"
	Panic       Kind = "panic"
	Interrupted Kind = "interrupted" // Stop cut the handler short; the message went back.
)

// The other kinds.
const (
	Subscribed Kind = "subscribed" // A consumer began to read its queue, or began again.
	Started    Kind = "started"    // A handler was called.
	Stuck      Kind = "stuck"      // It runs on well after its timeout.
	Finished   Kind = "finished"   // It returned.
	Publish    Kind = "publish"    // A published message has its Outcome.
	Connection Kind = "connection" // A socket changed its State, or failed to connect.
	Warning    Kind = "warning"    // Err describes trouble that Leveret is working around.
	Held       Kind = "held"       // A consumer holds work back for a Cause, which Err explains.
	Released   Kind = "released"   // That Cause has ended.
	Operated   Kind = "operated"   // An operator paused or resumed a queue, or changed its failed messages.
	Tick       Kind = "tick"       // A schedule published a tick, Duration late, or failed to with Err.
	Backlog    Kind = "backlog"    // An outbox relay counted what waits, or failed to with Err. A writer that finds no relay reports an Err too.
)

// Cause says why a consumer runs less than it was set to.
type Cause string

// The causes of a Held event.
const (
	CausePaused   Cause = "paused"   // An operator paused the queue.
	CauseBreaker  Cause = "breaker"  // The breaker is open.
	CauseSuspects Cause = "suspects" // Messages that may have crashed a process run a few at a time.
	CauseStorage  Cause = "storage"  // The broker does not store the copy of a retried or parked message.
	CauseKeys     Cause = "keys"     // Messages that wait behind their keys fill the buffer.
)

// Reason says why a message was parked. It is stored with the message.
type Reason string

// The reasons for which a consumer parks a message.
const (
	ReasonError       Reason = "error"       // The handler returned Error.
	ReasonExhausted   Reason = "exhausted"   // No attempt was left.
	ReasonUndecodable Reason = "undecodable" // The body could not be decoded.
	ReasonCrashed     Reason = "crashed"     // Its consumers kept dying while they held it.
	ReasonOversized   Reason = "oversized"   // Its headers left no room for those of a retry.
	ReasonUnrouted    Reason = "unrouted"    // No route matched it.
)

// Outcome is how a publish ended.
type Outcome string

// The outcomes. All but the first match the publisher's errors.
const (
	Confirmed   Outcome = "confirmed"
	Unroutable  Outcome = "unroutable"
	Rejected    Outcome = "rejected"
	Invalid     Outcome = "invalid"
	Unconfirmed Outcome = "unconfirmed"
)

// State is the state of one socket. It is empty before the socket is needed.
type State string

// The states of a socket.
const (
	Connecting   State = "connecting" // It has not been up yet.
	Connected    State = "connected"
	Blocked      State = "blocked" // The broker has a memory or disk alarm.
	Reconnecting State = "reconnecting"
	Closed       State = "closed"
)
