package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/api/v1alpha1"
)

// Job has the fields of a Job's spec that are divided.
type Job struct {
	Parallelism int64
	// Completions is nil for a Job that works through a queue.
	Completions *int64
	// Indexed Jobs go whole to one member, since each part would count from 0.
	Indexed bool
	// Whole asks the same for any other Job.
	Whole bool
}

// Job plans a Job, which happens once. Only members that get parallelism get a part. With no room for
// any, the result is empty. With Each, every member that is open gets all of the Job.
func (r Rules) Job(key string, job Job, s Selection) (entries map[string]Entry, unplaced int64) {
	if r.Each {
		return wholeJobs(job, s), 0
	}
	single := job.Indexed || job.Whole
	width := job.Parallelism
	if job.Completions != nil {
		width = min(width, *job.Completions)
	}
	request := Request{Key: key, Total: max(width, 1), Spread: r.Spread}
	if single {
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
			if single {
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

func wholeJobs(job Job, s Selection) map[string]Entry {
	entries := map[string]Entry{}
	for _, target := range s.Targets {
		if !target.Closed {
			entries[target.Name] = Entry{Replicas: job.Parallelism}
		}
	}
	return entries
}

// Beside narrows the targets to those where an application runs, given how many of its workloads each member has.
// With all, those are the members that have any. Otherwise they are those that have the most, since a pod can reach only
// the Services of its own member. If no open target has any, the selection stays as it is.
func (s Selection) Beside(workloads map[string]int, all bool) Selection {
	enough := 0
	for _, target := range s.Targets {
		if !target.Closed {
			enough = max(enough, workloads[target.Name])
		}
	}
	if all {
		enough = min(enough, 1)
	}
	s.Targets = slices.DeleteFunc(slices.Clone(s.Targets), func(t Target) bool { return workloads[t.Name] < enough })
	return s
}

// ForRun turns the rules of a CronJob into those of one of its Jobs, which gets the overrides of the template.
func (r Rules) ForRun() (Rules, error) {
	const template = "/spec/jobTemplate"
	r.Each = false
	r.EachByName = false
	r.overrides = slices.Clone(r.overrides)
	for i, o := range r.overrides {
		var patch []v1alpha1.PatchOperation
		for j, step := range o.patch {
			if step.Path == "/spec" || step.Path == template {
				return Rules{}, fmt.Errorf("%s.patch[%d].path: name something within %s, so that the CronJob's runs can be given it", o.field, j, template)
			}
			if path, within := strings.CutPrefix(step.Path, template+"/"); within {
				step.Path = "/" + path
				patch = append(patch, step)
			}
		}
		r.overrides[i].patch = patch
	}
	return r, nil
}

// JobParallelism returns each part's parallelism. If the Job's own differs from the one planned for,
// the parts that have not ended share it. A whole copy has all of it.
func (r Record) JobParallelism(key string, parallelism int64) map[string]int64 {
	result := map[string]int64{}
	request := Request{Key: key, Total: parallelism}
	for name, e := range r.Members {
		if r.Each {
			result[name] = parallelism
			continue
		}
		result[name] = min(e.Replicas, parallelism)
		if e.Ended == "" {
			request.Members = append(request.Members, Member{Name: name, Share: Share{Min: 1, Max: Unbounded, Weight: e.Replicas}, Capacity: Unbounded})
		}
	}
	if !r.Each && r.Parallelism != nil && *r.Parallelism != parallelism {
		return Divide(request).Replicas
	}
	return result
}
