package text

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// ParseAge reads a positive duration as Go writes it, in any letter case, with
// spaces between its parts, and with days before the rest: 90m, 7d, "1d 12h".
func ParseAge(s string) (time.Duration, error) {
	const day = 24
	bad := fmt.Errorf("%q is not an age; write a positive number with a unit of s, m, h or d, such as 90m or 7d", s)
	days, rest, hasDays := strings.Cut(strings.ToLower(strings.Join(strings.Fields(Trim(s)), "")), "d")
	if !hasDays {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	hours, daysErr := time.ParseDuration(days + "h")
	short, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || strings.Trim(days, "0123456789.") != "" || strings.ContainsAny(days, "hms") ||
		short < 0 || hours > (math.MaxInt64-short)/day || day*hours+short == 0 {
		return 0, bad
	}
	return day*hours + short, nil
}
