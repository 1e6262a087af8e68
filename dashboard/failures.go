package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/leveret-mq/leveret/errorqueue"
)

const (
	// firstRows is how long a page waits for its reading before it shows what there is.
	firstRows = 500 * time.Millisecond

	openGroups = 6
)

type failuresPage struct {
	frame
	listing
	Of         *selection
	Queue      queueRow
	ErrorQueue string
	BadFilter  error

	TopGroups, LesserGroups []errorqueue.Group
	Pager                   pager
	Version                 string // Names the snapshot.
	Overtaken               bool   // Messages have come or gone since.
	Changing                bool   // A job is at work on this error queue.
	UnknownJob              bool   // The link names a job that this process does not have.
	HasUndeliverable        bool
}

func (h *Handler) showFailures(w http.ResponseWriter, r *request) error {
	counted := h.board.counts.get(r.Context()).Value
	sel, err := h.selection(r)
	if err != nil {
		return err
	}
	page := &failuresPage{frame: h.frame(r, line(sel.Queue)+" failures"), Of: sel, ErrorQueue: sel.parked.Name()}
	page.Queue = queueRow{Queue: counted.byName[sel.Queue].Queue, Links: sel.Whole(), Operator: page.Operator, Return: "failures"}
	page.Live, page.HasUndeliverable = "watching", counted.Undeliverable.N > 0
	page.Jobs = h.jobs.matching(func(s jobState) bool {
		return s.ID == r.Form.Get("job") || !s.Done && s.Of.parked.Name() == page.ErrorQueue
	})
	page.UnknownJob = r.Form.Get("job") != "" && h.jobs.find(r.Form.Get("job")) == nil
	page.Changing = slices.ContainsFunc(page.Jobs, func(s jobState) bool { return !s.Done })

	filter, err := sel.filter()
	if page.BadFilter = err; err != nil {
		return render(w, http.StatusBadRequest, "failures", page)
	}
	snap, err := h.snapshotFor(r, page, sel.reading(filter), counted)
	if err != nil {
		return err
	}
	if snap == nil { // It has left the shelf, and the page keeps what it has.
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), firstRows)
	defer cancel()
	page.show(snap.await(ctx), snap.skip)
	if last := lastPage(page.Matches); page.Done && page.Err == nil && sel.Page > last && !r.watching() {
		return seeOther(w, r, sel.Link("failures", "page", last, "job", r.Form.Get("job")))
	}
	return render(w, http.StatusOK, "failures", page)
}

// snapshotFor starts a reading only for someone who asks for the page, never for a
// page that was left open: each reading hides and wears the messages.
func (h *Handler) snapshotFor(r *request, page *failuresPage, of reading, counted counts) (*snapshot, error) {
	snap := h.shelf.find(of.key)
	if snap != nil {
		parked := counted.byName[page.Of.Queue].Parked
		if page.Of.Undeliverable {
			parked = counted.Undeliverable
		}
		page.Overtaken = parked.Known && !h.shelf.turns.readSince(page.ErrorQueue, counted.began) && snap.overtaken(parked.N, counted.began)
		refresh := r.Form.Get("refresh") == version(snap.view())
		readable := !page.Changing && page.Away == nil
		if !readable || !refresh && !snap.due(page.Overtaken) {
			return snap, nil
		}
	}
	if r.watching() {
		return snap, nil
	}
	page.Overtaken = false
	session, err := h.session(r.Context())
	if err != nil {
		return nil, err
	}
	return h.shelf.renew(session, of, snap)
}

func version(l listing) string { return strconv.FormatInt(l.AsOf.UnixNano(), 10) }

func (p *failuresPage) show(l listing, skip int) {
	p.listing, p.Version = l, version(l)
	if errors.Is(l.Err, errorqueue.ErrNotFound) {
		p.Err = refuse(http.StatusNotFound, "there is no queue named %q; a consumer declares it when it starts", p.ErrorQueue)
	}
	if !l.Done || p.Changing {
		p.Live = "busy"
	}
	p.Pager = newPager(p.Of.Page, l.Matches, func(to int) string { return p.Of.Link("failures", "page", to) })
	from := min(p.Pager.From-1-skip, len(l.Rows))
	p.Rows = l.Rows[from:min(from+pageSize, len(l.Rows))]
	open := min(openGroups, len(l.Groups))
	p.TopGroups, p.LesserGroups = l.Groups[:open], l.Groups[open:]
}

// All returns the address of a change to all that match, or to one group of them.
// It carries what the page showed, so that the change takes no more than that.
func (p *failuresPage) All(route string, group ...errorqueue.Group) string {
	count, more := p.Matches, []any{"page", "", "all", 1, "as-of", p.Version}
	for _, g := range group {
		count, more = g.Count, append(more, "group", g.Key, "cause", line(g.Error))
	}
	if p.Done && p.Err == nil {
		more = append(more, "count", count)
	}
	return p.Of.Link(route, more...)
}

// groupTable is some groups, with the page that links them.
type groupTable struct {
	*failuresPage
	Shown []errorqueue.Group
}

// Table pairs groups with their page, since a template takes one value.
func (p *failuresPage) Table(groups []errorqueue.Group) groupTable { return groupTable{p, groups} }
