package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/leveret-mq/leveret"
	"github.com/leveret-mq/leveret/mock"
	"github.com/leveret-mq/leveret/publisher"
)

func TestABusyServerIsTriedAgain(t *testing.T) {
	var pub mock.Publisher
	app := fxtest.New(t, application, fx.Provide(newMoodyServer), leveret.Mock(&pub))
	defer app.RequireStart().RequireStop()

	delivery, err := pub.Deliver(t.Context(), "email.send", publisher.Message{Body: Email{To: "busy@example.com"}})
	require.NoError(t, err)
	require.Equal(t, mock.Acked, delivery.Fate)
	require.Len(t, delivery.Runs, 3)

	announced, err := mock.Bodies[Email](&pub, "email.sent")
	require.NoError(t, err)
	require.Equal(t, []Email{{To: "busy@example.com"}}, announced)
}

func TestAMissingMailboxIsParkedAtOnce(t *testing.T) {
	var pub mock.Publisher
	app := fxtest.New(t, application, fx.Provide(newMoodyServer), leveret.Mock(&pub))
	defer app.RequireStart().RequireStop()

	delivery, err := pub.Deliver(t.Context(), "email.send", publisher.Message{Body: Email{To: "missing@example.com"}})
	require.NoError(t, err)
	require.Equal(t, mock.Parked, delivery.Fate)
	require.ErrorIs(t, delivery.Runs[0].Result.Err(), ErrNoMailbox)
	require.Empty(t, pub.Messages())
}
