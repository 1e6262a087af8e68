package task

import (
	"net/http"
	"time"
)

// Event tells WorkerConfig.OnSuccess or OnError how an attempt ended.
type Event struct {
	Queue   string
	Task    Task // Task has the defaults filled in. An invalid one has what could be read.
	Attempt int  // Attempt counts from 1.

	Response *Response // Response is the last answer, or nil if there was none.
	Duration time.Duration

	// Err is nil for a success. Its text is safe to log: of the URL it names only
	// the host. It matches [*InvalidError], [ErrExpired] or [ErrForbidden], if that is the cause.
	Err error

	// Final says that the task has failed for good. After any other failure it
	// runs again in RetryIn.
	Final   bool
	RetryIn time.Duration
}

// Response is what a server answered.
type Response struct {
	Status int
	Header http.Header
	Body   []byte

	// Truncated says that Body is not all of it: the body was over
	// WorkerConfig.MaxResponseBytes, broke off, or outlasted the task's timeout.
	Truncated bool
}
