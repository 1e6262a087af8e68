package pace

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// TimerSlack is how late a timer may fire.
const TimerSlack = 2 * time.Millisecond

// Evenly returns a limiter that spaces events evenly, to within [TimerSlack]. With
// none, one goroutine could not make a thousand a second.
func Evenly(perSecond float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), 1+int(min(perSecond*TimerSlack.Seconds(), math.MaxInt32-1)))
}
