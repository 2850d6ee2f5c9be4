package kube

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
)

// fieldType is the JSON type of a KubeletConfiguration field.
type fieldType string

const (
	boolean   fieldType = "true or false"
	integer   fieldType = "a whole number"
	number    fieldType = "a number"
	duration  fieldType = "a duration such as 30s"
	text      fieldType = "text"
	list      fieldType = "a list"
	mapping   fieldType = "a mapping"
	textByKey fieldType = "a mapping to text"
)

type kubeletField struct {
	kind  fieldType
	since int // the first minor that has it
}

// kubeletFields are the top-level fields of kubelet.config.k8s.io/v1beta1.
var kubeletFields = map[string]kubeletField{
	"address":                       {text, 32},
	"allowedUnsafeSysctls":          {list, 32},
	"authentication":                {mapping, 32},
	"authorization":                 {mapping, 32},
	"cgroupDriver":                  {text, 32},
	"cgroupRoot":                    {text, 32},
	"cgroupsPerQOS":                 {boolean, 32},
	"clientCertificateKeyAlgorithm": {text, 38},
	"clusterDNS":                    {list, 32},
	"clusterDomain":                 {text, 32},
	"configMapAndSecretChangeDetectionStrategy": {text, 32},
	"containerLogMaxFiles":                      {integer, 32},
	"containerLogMaxSize":                       {text, 32},
	"containerLogMaxWorkers":                    {integer, 32},
	"containerLogMonitorInterval":               {duration, 32},
	"containerRuntimeEndpoint":                  {text, 32},
	"contentType":                               {text, 32},
	"cpuCFSQuota":                               {boolean, 32},
	"cpuCFSQuotaPeriod":                         {duration, 32},
	"cpuManagerPolicy":                          {text, 32},
	"cpuManagerPolicyOptions":                   {textByKey, 32},
	"cpuManagerReconcilePeriod":                 {duration, 32},
	"crashLoopBackOff":                          {mapping, 32},
	"defaultPodSysctls":                         {textByKey, 37},
	"enableContentionProfiling":                 {boolean, 32},
	"enableControllerAttachDetach":              {boolean, 32},
	"enableDebugFlagsHandler":                   {boolean, 32},
	"enableDebuggingHandlers":                   {boolean, 32},
	"enableProfilingHandler":                    {boolean, 32},
	"enableServer":                              {boolean, 32},
	"enableSystemLogHandler":                    {boolean, 32},
	"enableSystemLogQuery":                      {boolean, 32},
	"enforceNodeAllocatable":                    {list, 32},
	"eventBurst":                                {integer, 32},
	"eventRecordQPS":                            {integer, 32},
	"evictionHard":                              {textByKey, 32},
	"evictionMaxPodGracePeriod":                 {integer, 32},
	"evictionMinimumReclaim":                    {textByKey, 32},
	"evictionPressureTransitionPeriod":          {duration, 32},
	"evictionSoft":                              {textByKey, 32},
	"evictionSoftGracePeriod":                   {textByKey, 32},
	"failCgroupV1":                              {boolean, 32},
	"failSwapOn":                                {boolean, 32},
	"featureGates":                              {mapping, 32},
	"fileCheckFrequency":                        {duration, 32},
	"hairpinMode":                               {text, 32},
	"healthzBindAddress":                        {text, 32},
	"healthzPort":                               {integer, 32},
	"httpCheckFrequency":                        {duration, 32},
	"imageGCHighThresholdPercent":               {integer, 32},
	"imageGCLowThresholdPercent":                {integer, 32},
	"imageMaximumGCAge":                         {duration, 32},
	"imageMinimumGCAge":                         {duration, 32},
	"imagePullCredentialsVerificationPolicy":    {text, 33},
	"imageServiceEndpoint":                      {text, 32},
	"iptablesDropBit":                           {integer, 32},
	"iptablesMasqueradeBit":                     {integer, 32},
	"kernelMemcgNotification":                   {boolean, 32},
	"kubeAPIBurst":                              {integer, 32},
	"kubeAPIQPS":                                {integer, 32},
	"kubeReserved":                              {textByKey, 32},
	"kubeReservedCgroup":                        {text, 32},
	"kubeletCgroups":                            {text, 32},
	"localStorageCapacityIsolation":             {boolean, 32},
	"logging":                                   {mapping, 32},
	"makeIPTablesUtilChains":                    {boolean, 32},
	"maxOpenFiles":                              {integer, 32},
	"maxParallelImagePulls":                     {integer, 32},
	"maxPods":                                   {integer, 32},
	"memoryManagerPolicy":                       {text, 32},
	"memoryReservationPolicy":                   {text, 36},
	"memorySwap":                                {mapping, 32},
	"memoryThrottlingFactor":                    {number, 32},
	"mergeDefaultEvictionSettings":              {boolean, 33},
	"nodeLeaseDurationSeconds":                  {integer, 32},
	"nodeStatusMaxImages":                       {integer, 32},
	"nodeStatusReportFrequency":                 {duration, 32},
	"nodeStatusUpdateFrequency":                 {duration, 32},
	"oomScoreAdj":                               {integer, 32},
	"podCIDR":                                   {text, 32},
	"podLogsDir":                                {text, 32},
	"podPidsLimit":                              {integer, 32},
	"podsPerCore":                               {integer, 32},
	"port":                                      {integer, 32},
	"preloadedImagesVerificationAllowlist":      {list, 33},
	"protectKernelDefaults":                     {boolean, 32},
	"providerID":                                {text, 32},
	"qosReserved":                               {textByKey, 32},
	"readOnlyPort":                              {integer, 32},
	"registerNode":                              {boolean, 32},
	"registerWithTaints":                        {list, 32},
	"registryBurst":                             {integer, 32},
	"registryPullQPS":                           {integer, 32},
	"reservedMemory":                            {list, 32},
	"reservedSystemCPUs":                        {text, 32},
	"resolvConf":                                {text, 32},
	"rotateCertificates":                        {boolean, 32},
	"runOnce":                                   {boolean, 32},
	"runtimeRequestTimeout":                     {duration, 32},
	"seccompDefault":                            {boolean, 32},
	"serializeImagePulls":                       {boolean, 32},
	"serverCertificateKeyAlgorithm":             {text, 38},
	"serverTLSBootstrap":                        {boolean, 32},
	"showHiddenMetricsForVersion":               {text, 32},
	"shutdownGracePeriod":                       {duration, 32},
	"shutdownGracePeriodByPodPriority":          {list, 32},
	"shutdownGracePeriodCriticalPods":           {duration, 32},
	"singleProcessOOMKill":                      {boolean, 32},
	"staticPodPath":                             {text, 32},
	"staticPodURL":                              {text, 32},
	"staticPodURLHeader":                        {mapping, 32},
	"streamingConnectionIdleTimeout":            {duration, 32},
	"syncFrequency":                             {duration, 32},
	"systemCgroups":                             {text, 32},
	"systemReserved":                            {textByKey, 32},
	"systemReservedCgroup":                      {text, 32},
	"tlsCertFile":                               {text, 32},
	"tlsCipherSuites":                           {list, 32},
	"tlsCurvePreferences":                       {list, 36},
	"tlsMinVersion":                             {text, 32},
	"tlsPrivateKeyFile":                         {text, 32},
	"topologyManagerPolicy":                     {text, 32},
	"topologyManagerPolicyOptions":              {textByKey, 32},
	"topologyManagerScope":                      {text, 32},
	"tracing":                                   {mapping, 32},
	"userNamespaces":                            {mapping, 33},
	"volumePluginDir":                           {text, 32},
	"volumeStatsAggPeriod":                      {duration, 32},
}

type members map[string]fieldType

var (
	evictionSignals = members{
		"memory.available": text, "allocatableMemory.available": text,
		"pid.available": text, "nodefs.available": text, "nodefs.inodesFree": text,
		"imagefs.available": text, "imagefs.inodesFree": text, "containerfs.available": text, "containerfs.inodesFree": text,
	}
	reservable = members{"cpu": text, "memory": text, "ephemeral-storage": text, "pid": text}
	logRouting = members{"splitStream": boolean, "infoBufferSize": text}
)

// kubeletMembers are the keys of nested mappings, and of the items of lists.
var kubeletMembers = map[string]members{
	"authentication":           {"x509": mapping, "webhook": mapping, "anonymous": mapping},
	"authentication.x509":      {"clientCAFile": text},
	"authentication.webhook":   {"enabled": boolean, "cacheTTL": duration},
	"authentication.anonymous": {"enabled": boolean},
	"authorization":            {"mode": text, "webhook": mapping},
	"authorization.webhook":    {"cacheAuthorizedTTL": duration, "cacheUnauthorizedTTL": duration},
	"crashLoopBackOff":         {"maxContainerRestartPeriod": duration},
	"evictionHard":             evictionSignals,
	"evictionMinimumReclaim":   evictionSignals,
	"evictionSoft":             evictionSignals,
	"evictionSoftGracePeriod":  evictionSignals,
	"kubeReserved":             reservable,
	"logging": {"format": text, "flushFrequency": text,
		"verbosity": integer, "vmodule": list, "options": mapping},
	"logging.options":                  {"text": mapping, "json": mapping},
	"logging.options.json":             logRouting,
	"logging.options.text":             logRouting,
	"logging.vmodule":                  {"filePattern": text, "verbosity": integer},
	"memorySwap":                       {"swapBehavior": text},
	"registerWithTaints":               {"key": text, "value": text, "effect": text, "timeAdded": text},
	"reservedMemory":                   {"numaNode": integer, "limits": mapping},
	"shutdownGracePeriodByPodPriority": {"priority": integer, "shutdownGracePeriodSeconds": integer},
	"systemReserved":                   reservable,
	"tracing":                          {"endpoint": text, "samplingRatePerMillion": integer},
	"userNamespaces":                   {"idsPerPod": integer},
}

// kubeletChoices are the values of fields over which the kubelet exits if it gets another.
var kubeletChoices = map[string][]string{
	"authorization.mode":      {"AlwaysAllow", "Webhook"},
	"cgroupDriver":            {"cgroupfs", "systemd"},
	"cpuManagerPolicy":        {"none", "static"},
	"hairpinMode":             {"hairpin-veth", "none", "promiscuous-bridge"},
	"memorySwap.swapBehavior": {"LimitedSwap", "NoSwap"},
	"topologyManagerPolicy":   {"best-effort", "none", "restricted", "single-numa-node"},
	"topologyManagerScope":    {"container", "pod"},
}

// CheckKubeletFile checks the top-level fields of a KubeletConfiguration that
// the kubelet reads as it is, where a number does not pass for text.
func CheckKubeletFile(file string, config *yaml.Node, version profiles.Version) (problems diag.List) {
	settings := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(config.Content, 2) {
		name, values := pair[0].Value, pair[1:]
		if name != "apiVersion" && name != "kind" && name != "registerWithTaints" {
			settings.Content = append(settings.Content, pair...)
		}
		if kind := kubeletFields[name].kind; kind == textByKey {
			values = pair[1].Content
		} else if kind != text {
			continue
		}
		for _, value := range values {
			if tag := value.ShortTag(); tag == "!!int" || tag == "!!float" || tag == "!!bool" {
				problems.Add(diag.Errorf(yamlfile.PosOf(file, value), "wrong-type",
					"%s in the kubelet's %s is not text, so the kubelet exits", value.Value, name).
					WithHint("put quotes around it"))
			}
		}
	}
	c := Cluster{minor: version.KnownMinor()}
	c.Version.Value = version
	return append(problems, c.checkKubelet(file, settings)...)
}

// CheckKubeletValues checks what lies below the top-level keys of a KubeletConfiguration.
func CheckKubeletValues(file string, config *yaml.Node) (problems diag.List) {
	for pair := range slices.Chunk(config.Content, 2) {
		problems.Add(checkKubeletValue(file, pair[0].Value, pair[1])...)
	}
	return problems
}

func checkKubeletValue(file, path string, value *yaml.Node) (problems diag.List) {
	known, choices := kubeletMembers[path], kubeletChoices[path]
	switch {
	case choices != nil && value.Value != "" && !yamlfile.IsNull(value) && !slices.Contains(choices, value.Value):
		problems.Add(diag.Errorf(yamlfile.PosOf(file, value), "bad-value", "the kubelet exits if %s is %q", path, value.Value).
			WithHint("%s", diag.Suggest(value.Value, choices)))
	case known != nil && value.Kind == yaml.SequenceNode:
		for _, item := range value.Content {
			problems.Add(checkKubeletValue(file, path, item)...)
		}
	case known != nil && value.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(value.Content, 2) {
			name := path + "." + pair[0].Value
			switch kind, ok := known[pair[0].Value]; {
			case !ok:
				problems.Add(diag.Errorf(yamlfile.PosOf(file, pair[0]), "unknown-key", "the kubelet has no setting %q", name).
					WithHint("%s", diag.Suggest(pair[0].Value, slices.Collect(maps.Keys(known)))).Because(yamlfile.ErrUnknownKey))
			case kubeletFields[path].kind == textByKey || yamlfile.IsNull(pair[1]): // checkEntries has the first
			case !kind.accepts(pair[1]):
				problems.Add(diag.Errorf(yamlfile.PosOf(file, pair[1]), "wrong-type", "the kubelet's %s must be %s", name, kind).
					WithHint("see the KubeletConfiguration reference"))
			default:
				problems.Add(checkKubeletValue(file, name, pair[1])...)
			}
		}
	}
	return problems
}
