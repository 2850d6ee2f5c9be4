package kube

// These are the parts of the Pod API that the static pods use. They are only for writing manifests: corev1.Pod would
// sort the keys and add an empty status, and a manifest whose bytes change makes `apply` restart the control plane.

type pod struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name        string            `yaml:"name"`
		Namespace   string            `yaml:"namespace"`
		Labels      map[string]string `yaml:"labels"`
		Annotations map[string]string `yaml:"annotations,omitempty"`
	} `yaml:"metadata"`
	Spec struct {
		HostNetwork       bool   `yaml:"hostNetwork"`
		Priority          int    `yaml:"priority"`
		PriorityClassName string `yaml:"priorityClassName"`
		SecurityContext   struct {
			SeccompProfile typed `yaml:"seccompProfile"`
			SELinuxOptions typed `yaml:"seLinuxOptions"`
		} `yaml:"securityContext"`
		Containers []container `yaml:"containers"`
		Volumes    []podVolume `yaml:"volumes"`
	} `yaml:"spec"`
}

type typed struct {
	Type string `yaml:"type"`
}

type container struct {
	Name            string          `yaml:"name"`
	Image           string          `yaml:"image"`
	ImagePullPolicy string          `yaml:"imagePullPolicy"`
	Command         []string        `yaml:"command"`
	Ports           []containerPort `yaml:"ports"`
	Resources       struct {
		Requests map[string]string `yaml:"requests"`
	} `yaml:"resources"`
	StartupProbe   *probe        `yaml:"startupProbe"`
	LivenessProbe  *probe        `yaml:"livenessProbe"`
	ReadinessProbe *probe        `yaml:"readinessProbe,omitempty"`
	VolumeMounts   []volumeMount `yaml:"volumeMounts"`
}

type containerPort struct {
	Name          string `yaml:"name"`
	ContainerPort int    `yaml:"containerPort"`
	Protocol      string `yaml:"protocol"`
}

type probe struct {
	HTTPGet             httpGet `yaml:"httpGet"`
	InitialDelaySeconds int     `yaml:"initialDelaySeconds,omitempty"`
	PeriodSeconds       int     `yaml:"periodSeconds"`
	TimeoutSeconds      int     `yaml:"timeoutSeconds"`
	FailureThreshold    int     `yaml:"failureThreshold"`
}

type httpGet struct {
	Scheme string `yaml:"scheme"`
	Host   string `yaml:"host"`
	Port   string `yaml:"port"`
	Path   string `yaml:"path"`
}

type volumeMount struct {
	Name      string `yaml:"name"`
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly,omitempty"`
}

type podVolume struct {
	Name     string `yaml:"name"`
	HostPath struct {
		Path string `yaml:"path"`
		Type string `yaml:"type,omitempty"`
	} `yaml:"hostPath"`
}
