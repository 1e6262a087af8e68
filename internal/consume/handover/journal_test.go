package handover_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/consume/handover"
)

type memory struct {
	stored []byte
	err    error
}

func (m *memory) Load(context.Context) (note handover.Note, _ error) {
	_ = json.Unmarshal(m.stored, &note) // There is none at first.
	return note, m.err
}

func (m *memory) Save(_ context.Context, note handover.Note) (err error) {
	m.stored, err = json.Marshal(note)
	return errors.Join(err, m.err)
}

func (m *memory) takeOver(t *testing.T) *handover.Journal {
	return handover.New(t.Context(), m, nil, func(err error) { t.Error(err) })
}

func TestDeploysRaiseNoSuspicionAndCarryProgress(t *testing.T) {
	var store memory
	want := handover.Progress{Attempts: 2, Due: time.Unix(1e9, 0).UTC()}
	store.takeOver(t).Leave(map[string]handover.Progress{"m": want})
	for returns := 1; returns <= 50; returns++ {
		j := store.takeOver(t)
		require.Zero(t, j.Inherit("other", returns))
		j.Leave(map[string]handover.Progress{}) // Before m has arrived.
	}
	store.takeOver(t).Leave(map[string]handover.Progress{}) // Before any has.
	require.Equal(t, handover.Advice{Progress: want}, store.takeOver(t).Inherit("m", 52))
}

func TestOnlyTheMessageThatKeepsRunningAtACrashIsAKiller(t *testing.T) {
	var store memory
	for crashes := 1; ; crashes++ {
		require.Less(t, crashes, 10)
		j := store.takeOver(t)
		neighbour, killer := j.Inherit("neighbour", crashes), j.Inherit("killer", crashes)
		require.False(t, neighbour.Killer)
		if killer.Killer {
			return
		}
		if neighbour.Watch {
			j.Begin([]string{"neighbour"})
		}
		if neighbour.Crashes > 0 { // It runs alone, so it finishes; its ack may still be lost.
			j.End("neighbour")
		}
		if killer.Watch {
			j.Begin([]string{"killer"})
		}
	}
}

func TestATakeoverFromAConsumerThatLeftNoNoteIsToldOnce(t *testing.T) {
	var store memory
	j := store.takeOver(t)
	require.True(t, j.Inherit("a", 1).Unnoted)
	require.False(t, j.Inherit("b", 1).Unnoted)
	j.Leave(map[string]handover.Progress{})
	require.False(t, store.takeOver(t).Inherit("a", 2).Unnoted)
	require.True(t, store.takeOver(t).Inherit("a", 3).Unnoted, "the graceful stop was the one before")
	reconnected := handover.New(t.Context(), &store, map[string]handover.Progress{}, nil)
	require.False(t, reconnected.Inherit("a", 4).Unnoted, "it knows by itself how far it had come")
}

func TestABrokenStoreIsReportedOnceAndHoldsNothingUp(t *testing.T) {
	warnings := 0
	j := handover.New(t.Context(), &memory{err: errors.New("refused")}, nil, func(error) { warnings++ })
	require.Zero(t, j.Inherit("a", 9))
	j.Begin([]string{"a"})
	require.Equal(t, 1, warnings)
}

// Notes outlast releases, and so must the names in them.
func TestTheStoredFormat(t *testing.T) {
	m := wire.Received{Key: "k"}
	m.Body, m.Headers = []byte("body"), map[string]any{"b": 2, "a": "x"}
	require.Equal(t, "UfzNNXqpB841RT7K.3", handover.Within(handover.Name("id", &m), 3))
	store := memory{stored: []byte(`{"crashes":3,"running":{"a":4},"progress":{"b":{"done":true},"c":{"attempts":1,"snoozes":2,"due":"2001-09-09T01:46:40Z"}}}`)}
	j := store.takeOver(t)
	require.True(t, j.Inherit("a", 7).Killer)
	require.True(t, j.Inherit("b", 7).Done)
	require.Equal(t, handover.Progress{Attempts: 1, Snoozes: 2, Due: time.Unix(1e9, 0).UTC()}, j.Inherit("c", 7).Progress)
}
