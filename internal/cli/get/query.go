package get

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/json"

	"github.com/flyball-io/flyball/internal/cli/fleet"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

// target is a type as the user wrote it, and a name unless all are meant.
type target struct{ word, name string }

// parseTargets returns at least one. Either all have a name, or none has.
func parseTargets(args []string) (targets []target, _ error) {
	slashed := strings.Contains(args[0], "/")
	for _, arg := range args {
		word, name, hasSlash := strings.Cut(arg, "/")
		if hasSlash != slashed || word == "" || (slashed && name == "") || strings.Contains(name, "/") {
			return nil, fmt.Errorf("%q: write TYPE NAME..., or TYPE/NAME for each", arg)
		}
		if slashed {
			targets = append(targets, target{word, name})
		}
	}
	if slashed {
		return targets, nil
	}
	for word := range strings.SplitSeq(args[0], ",") {
		if word == "" {
			return nil, fmt.Errorf("%q has an empty type", args[0])
		}
		if len(args) == 1 {
			targets = append(targets, target{word: word})
		}
		for _, name := range args[1:] {
			targets = append(targets, target{word, name})
		}
	}
	return targets, nil
}

// query is what each member is asked.
type query struct {
	targets                     []target
	namespace                   string
	allNamespaces               bool
	labels, fields, subresource string
	chunkSize                   int64
	watch, watchOnly            bool
	// tables asks for the server's columns. Their rows have only metadata, unless wholeObjects is set.
	tables, wholeObjects bool
}

// source is one resource of one member that a target stands for.
type source struct {
	query
	client  *fleet.Client
	member  string
	target  int
	mapping *meta.RESTMapping
	// mixed means that the query is for several kinds.
	mixed bool
	// version is where a watch begins.
	version string
	// columns are sent only once in a watch.
	columns []metav1.TableColumnDefinition
}

// ask reports what the member has, and then each change if there is a watch. It returns when there is no more to report.
func (q query) ask(ctx context.Context, m fleet.Member, report func([]item, error)) {
	sources, err := q.resolve(ctx, m)
	if err != nil {
		report(nil, err)
		return
	}
	var all []item
	var failures []error
	var listed []*source
	for _, s := range sources {
		items, err := s.list(ctx)
		if err != nil {
			failures = append(failures, err)
			// Only a member that has answered is asked for more.
			if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
				break
			}
			continue
		}
		listed = append(listed, s)
		if !q.watchOnly {
			all = append(all, items...)
		}
	}
	report(all, utilerrors.NewAggregate(failures))
	if !q.watch {
		return
	}
	var watches sync.WaitGroup
	for _, s := range listed {
		watches.Go(func() { report(nil, s.follow(ctx, report)) })
	}
	watches.Wait()
}

func (q query) resolve(ctx context.Context, m fleet.Member) (sources []*source, _ error) {
	c, err := m.Connect(ctx)
	if err != nil {
		return nil, err
	}
	mixed := false
	for i, t := range q.targets {
		mappings, err := c.Resolve(ctx, t.word)
		if err != nil {
			return nil, err
		}
		for _, mapping := range mappings {
			sources = append(sources, &source{query: q, client: c, member: m.Name, target: i, mapping: mapping})
			mixed = mixed || mapping.Resource != sources[0].mapping.Resource
		}
	}
	for _, s := range sources {
		s.mixed = mixed
	}
	return sources, nil
}

func (s *source) namespaced() bool { return s.mapping.Scope.Name() == meta.RESTScopeNameNamespace }

func (s *source) request() *rest.Request {
	namespace := s.namespace
	if !s.namespaced() {
		namespace = ""
	}
	r := s.client.Get(s.mapping.Resource, namespace)
	if s.tables {
		r.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io,application/json")
	}
	if s.tables && s.wholeObjects {
		r.Param("includeObject", string(metav1.IncludeObject))
	}
	return r
}

func (s *source) collection() *rest.Request {
	selector := s.fields
	if name := s.targets[s.target].name; name != "" {
		selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	return s.request().Param("labelSelector", s.labels).Param("fieldSelector", selector)
}

// list takes an object that this member lacks for no error, since few are in all.
func (s *source) list(ctx context.Context) (all []item, _ error) {
	if name := s.targets[s.target].name; name != "" && !s.watch {
		var body map[string]any
		if err := fleet.Read(ctx, s.request().Name(name).SubResource(strings.Fields(s.subresource)...), &body); err != nil {
			return nil, client.IgnoreGone(err)
		}
		return s.decode(body)
	}
	for next := ""; ; {
		var body map[string]any
		if err := fleet.Read(ctx, s.collection().Param("limit", strconv.FormatInt(s.chunkSize, 10)).Param("continue", next), &body); err != nil {
			return nil, err
		}
		items, err := s.decode(body)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next = (&unstructured.Unstructured{Object: body}).GetContinue(); next == "" {
			return all, nil
		}
	}
}

// follow watches until ctx ends or the member fails. An API server ends each watch after a while.
func (s *source) follow(ctx context.Context, report func([]item, error)) error {
	for {
		if err := s.watchOnce(ctx, report); !errors.Is(err, io.EOF) {
			return fmt.Errorf("watch %s: %w", s.mapping.Resource.Resource, err)
		}
		if !signal.Sleep(ctx, time.Second, nil) {
			return nil
		}
	}
}

func (s *source) watchOnce(ctx context.Context, report func([]item, error)) error {
	stream, err := s.collection().Param("watch", "true").Param("resourceVersion", s.version).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for events := json.NewDecoderCaseSensitivePreserveInts(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object map[string]any  `json:"object"`
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type == watch.Error {
			return apierrors.FromObject(&unstructured.Unstructured{Object: event.Object})
		}
		items, err := s.decode(event.Object)
		if err != nil {
			return err
		}
		for i := range items {
			items[i].event = event.Type
		}
		report(items, nil)
	}
}
