package placement

// Job has the fields of a Job's spec that are divided.
type Job struct {
	Parallelism int64
	// Completions is nil for a Job that works through a queue.
	Completions *int64
	// Indexed Jobs go whole to one member, since each part would count from 0.
	Indexed bool
}

// Job plans a Job, which happens once. Only members that get parallelism get a part. With no room for
// any, the result is empty.
func (r Rules) Job(key string, job Job, s Selection) (entries map[string]Entry, unplaced int64) {
	width := job.Parallelism
	if job.Completions != nil {
		width = min(width, *job.Completions)
	}
	request := Request{Key: key, Total: max(width, 1), Spread: r.Spread}
	if job.Indexed {
		request.Total = 1
	}
	for _, target := range s.Targets {
		if !target.Closed {
			request.Members = append(request.Members, Member{Name: target.Name, Region: target.Region, Share: target.Share, Capacity: Unbounded})
		}
	}
	d := Divide(request)
	var names []string
	var widths []int64
	for _, m := range request.Members {
		if n := d.Replicas[m.Name]; n > 0 {
			if job.Indexed {
				n = min(max(width, 1), m.Max)
			}
			names = append(names, m.Name)
			widths = append(widths, n)
		}
	}
	entries = map[string]Entry{}
	completions := make([]int64, len(names))
	if job.Completions != nil && *job.Completions > 0 {
		for i, rest := range apportion(*job.Completions-sum(widths), widths) {
			completions[i] = widths[i] + rest
		}
	}
	for i, name := range names {
		entries[name] = Entry{Replicas: widths[i], Completions: completions[i]}
	}
	return entries, d.Unplaced
}

// JobParallelism returns each part's parallelism. If the Job's own differs from the one planned for,
// the parts that have not ended share it.
func (r Record) JobParallelism(key string, parallelism int64) map[string]int64 {
	result := map[string]int64{}
	request := Request{Key: key, Total: parallelism}
	for name, e := range r.Members {
		result[name] = min(e.Replicas, parallelism)
		if e.Ended == "" {
			request.Members = append(request.Members, Member{Name: name, Share: Share{Min: 1, Max: Unbounded, Weight: e.Replicas}, Capacity: Unbounded})
		}
	}
	if r.Parallelism != nil && *r.Parallelism != parallelism {
		return Divide(request).Replicas
	}
	return result
}
