package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/leveret-mq/leveret/internal/text"
)

// table holds output until its Flush, since a tabwriter writes each cell by itself.
type table struct {
	*tabwriter.Writer
	plain *bufio.Writer // For lines that are no rows.
}

func newTable(out io.Writer) *table {
	plain := bufio.NewWriterSize(out, 64<<10)
	return &table{tabwriter.NewWriter(plain, 0, 0, 2, ' ', 0), plain}
}

func (t *table) Flush() error { return cmp.Or(t.Writer.Flush(), t.plain.Flush()) }

// printRow shows an empty cell as a dash. The table's Flush reports a failure to write.
func printRow(table *table, cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = fmt.Sprint(cell); row[i] == "" {
			row[i] = "-"
		}
	}
	_, _ = io.WriteString(table, strings.Join(row, "\t")+"\n")
}

func printJSONLine(out io.Writer, value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(out, text.PrintableJSON(line))
	}
	return err
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}
