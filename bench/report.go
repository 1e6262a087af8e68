package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const tableHead = "| Work | Contender | Median | Least to most | Leveret's lead |\n|---|---|--:|--:|--:|\n"

// result holds a figure for each contender and round.
type result struct {
	work
	samples [][]float64
}

func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}

func (r result) median(contender int) float64 { return quantile(r.samples[contender], 0.5) }

// rows returns the result as rows of a Markdown table.
func (r result) rows() string {
	var b strings.Builder
	for i, c := range r.contenders {
		title, lead := fmt.Sprintf("%s (%s)", r.name, r.unit), ""
		if i > 0 {
			ratio := r.median(0) / r.median(i)
			if r.smaller {
				ratio = 1 / ratio
			}
			title, lead = "", fmt.Sprintf("%.2fx", ratio)
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s to %s | %s |\n",
			title, c.name, figure(r.median(i)), figure(slices.Min(r.samples[i])), figure(slices.Max(r.samples[i])), lead)
	}
	return b.String()
}

// figure rounds to three significant digits, and groups thousands.
func figure(f float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', 3, 64), 64)
	s := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(s) - 3; rounded >= 1000 && i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
