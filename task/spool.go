package task

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	spoolMemory = 8 << 20
	recordHead  = 3 * 8 // The line, the delay and the body's length.
)

// spool holds checked tasks until they are sent: in memory, and past spoolMemory
// in a temporary file. Reading the input twice would not work on a pipe, and
// would send what nobody checked if the file changed in between.
type spool struct {
	file    *os.File
	flushed int64
	tail    []byte
}

func (s *spool) add(line int, e envelope) (err error) {
	for _, n := range [...]int64{int64(line), int64(e.delay), int64(len(e.body))} {
		s.tail = binary.BigEndian.AppendUint64(s.tail, uint64(n))
	}
	if s.tail = append(s.tail, e.body...); len(s.tail) < spoolMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "leveret-tasks-"); err != nil {
			return fmt.Errorf("a large input needs a temporary file: %w", err)
		}
		_ = os.Remove(s.file.Name()) // Where the system allows this, not even a kill leaves it behind.
	}
	n, err := s.file.Write(s.tail)
	s.flushed, s.tail = s.flushed+int64(n), s.tail[:0]
	return err
}

// reader returns a function that gives each record in turn.
func (s *spool) reader() func() (line int, e envelope, err error) {
	r := bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.flushed), bytes.NewReader(s.tail)), 64<<10)
	head := make([]byte, recordHead)
	number := func(i int) int64 { return int64(binary.BigEndian.Uint64(head[8*i:])) }
	return func() (int, envelope, error) {
		if _, err := io.ReadFull(r, head); err != nil {
			return 0, envelope{}, err
		}
		e := envelope{delay: time.Duration(number(1)), body: make([]byte, number(2))}
		_, err := io.ReadFull(r, e.body)
		return int(number(0)), e, err
	}
}

func (s *spool) close() (err error) {
	if s.file != nil {
		err = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = spool{}
	return err
}
