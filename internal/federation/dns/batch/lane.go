package batch

const (
	// unlimited is more changes than any request holds.
	unlimited = 1 << 20
	// growth is by how much a lane's requests grow after each success.
	growth = 8
)

// lane sizes the requests of one group of Services, so that it finds a refused change by halving.
//
// It counts changes and does not remember them. More urgent ones may arrive during a search, and go first. That can
// lengthen the search, but never blames the wrong change.
type lane struct {
	// size is the most changes that the next request may have.
	size int
	// doubted is how many of the first changes in line include one that is refused, or 0.
	doubted int
}

// accepted follows a request of so many changes that were all made.
func (l *lane) accepted(changes int) {
	l.doubted = max(0, l.doubted-changes)
	if l.doubted > 0 {
		l.size = max(1, l.doubted/2)
		return
	}
	l.size = min(l.size*growth, unlimited)
}

// refused follows a request of so many changes that was refused for an unknown one of them.
func (l *lane) refused(changes int) {
	l.doubted = changes
	l.size = max(1, changes/2)
}

// found ends a search. The size stays until a success, so that if every change is refused, each costs one request.
func (l *lane) found() { l.doubted = 0 }
