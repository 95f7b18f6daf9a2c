package fairqueue

// line serves namespaces in turn, and each namespace's entries in order. Entries of no namespace get every other
// turn: they are not one tenant's, and the others may be waiting for them.
type line struct {
	turns   []string
	waiting map[string][]*entry
	// cluster has the entries of no namespace, and clusterWentLast says that one of them had the last turn.
	cluster         []*entry
	clusterWentLast bool
}

func (l *line) push(e *entry) {
	namespace := e.key.Namespace
	if namespace == "" {
		l.cluster = append(l.cluster, e)
		return
	}
	if l.waiting == nil {
		l.waiting = map[string][]*entry{}
	}
	if len(l.waiting[namespace]) == 0 {
		l.turns = append(l.turns, namespace)
	}
	l.waiting[namespace] = append(l.waiting[namespace], e)
}

// pop returns the entry whose turn it is, or nil.
func (l *line) pop(open func(namespace string) bool) *entry {
	if l.clusterWentLast || len(l.cluster) == 0 {
		l.clusterWentLast = false
		if e := l.popNamespaced(open); e != nil {
			return e
		}
	}
	if len(l.cluster) == 0 {
		return nil
	}
	e := l.cluster[0]
	l.cluster[0] = nil
	l.cluster = l.cluster[1:]
	l.clusterWentLast = true
	return e
}

// popNamespaced returns the first entry of the next namespace that is open, or nil.
func (l *line) popNamespaced(open func(namespace string) bool) *entry {
	for range len(l.turns) {
		namespace := l.turns[0]
		l.turns = l.turns[1:]
		if !open(namespace) {
			l.turns = append(l.turns, namespace)
			continue
		}
		entries := l.waiting[namespace]
		if len(entries) == 1 {
			delete(l.waiting, namespace)
		} else {
			l.waiting[namespace] = entries[1:]
			l.turns = append(l.turns, namespace)
		}
		return entries[0]
	}
	return nil
}
