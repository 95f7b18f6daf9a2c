package metrics

import (
	"encoding/json"
	"net/http"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

const podMetricsKind = "PodMetrics"

var (
	groupVersion = v1beta1.SchemeGroupVersion
	verbs        = []string{"get", "list"}
)

// api answers from the pods as they are at each request.
type api struct{ client kubernetes.Interface }

func (a api) handler() http.Handler {
	root := "GET /apis/" + groupVersion.String()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis", describeGroup)
	mux.HandleFunc(root, describeVersion)
	mux.HandleFunc(root+"/pods", a.list)
	mux.HandleFunc(root+"/namespaces/{namespace}/pods", a.list)
	mux.HandleFunc(root+"/namespaces/{namespace}/pods/{name}", a.get)
	return mux
}

// describeGroup feeds the API server's aggregated discovery.
func describeGroup(w http.ResponseWriter, _ *http.Request) {
	reply(w, discovery.AcceptV2, http.StatusOK, &apidiscoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{APIVersion: apidiscoveryv2.SchemeGroupVersion.String(), Kind: "APIGroupDiscoveryList"},
		Items: []apidiscoveryv2.APIGroupDiscovery{{
			ObjectMeta: metav1.ObjectMeta{Name: groupVersion.Group},
			Versions: []apidiscoveryv2.APIVersionDiscovery{{
				Version: groupVersion.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
				Resources: []apidiscoveryv2.APIResourceDiscovery{{
					Resource: "pods", Scope: apidiscoveryv2.ScopeNamespace, Verbs: verbs,
					ResponseKind: &metav1.GroupVersionKind{Group: groupVersion.Group, Version: groupVersion.Version, Kind: podMetricsKind},
				}},
			}},
		}},
	})
}

func describeVersion(w http.ResponseWriter, _ *http.Request) {
	reply(w, runtime.ContentTypeJSON, http.StatusOK, &metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion.String(),
		APIResources: []metav1.APIResource{{Name: "pods", Namespaced: true, Kind: podMetricsKind, Verbs: verbs}},
	})
}

func (a api) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Has("watch") {
		fail(w, apierrors.NewMethodNotSupported(v1beta1.Resource("pods"), "watch"))
		return
	}
	pods, err := a.client.CoreV1().Pods(r.PathValue("namespace")).List(r.Context(),
		metav1.ListOptions{LabelSelector: query.Get("labelSelector"), FieldSelector: query.Get("fieldSelector")})
	if err != nil {
		fail(w, err)
		return
	}
	list := &v1beta1.PodMetricsList{TypeMeta: metav1.TypeMeta{APIVersion: groupVersion.String(), Kind: podMetricsKind + "List"}, Items: []v1beta1.PodMetrics{}}
	for i := range pods.Items {
		m, err := sample(&pods.Items[i], time.Now())
		if err != nil {
			warn(w, err)
		} else if m != nil {
			list.Items = append(list.Items, *m)
		}
	}
	reply(w, runtime.ContentTypeJSON, http.StatusOK, list)
}

func (a api) get(w http.ResponseWriter, r *http.Request) {
	pod, err := a.client.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("name"), metav1.GetOptions{})
	if err != nil {
		fail(w, err)
		return
	}
	m, err := sample(pod, time.Now())
	if err != nil {
		warn(w, err)
	}
	if m == nil {
		fail(w, apierrors.NewNotFound(v1beta1.Resource("pods"), pod.Name))
		return
	}
	m.SetGroupVersionKind(groupVersion.WithKind(podMetricsKind))
	reply(w, runtime.ContentTypeJSON, http.StatusOK, m)
}

// warn has kubectl print the first problem of a request.
func warn(w http.ResponseWriter, problem error) {
	if header, err := utilnet.NewWarningHeader(299, "", problem.Error()); err == nil && w.Header().Get("Warning") == "" {
		w.Header().Set("Warning", header)
	}
}

func fail(w http.ResponseWriter, err error) {
	status := responsewriters.ErrorToAPIStatus(err)
	reply(w, runtime.ContentTypeJSON, int(status.Code), status)
}

func reply(w http.ResponseWriter, contentType string, code int, body runtime.Object) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
}
