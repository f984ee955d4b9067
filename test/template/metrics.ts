import type { Properties, Template } from './template.js';

const NAMESPACE = 'pgwake';

/** CloudWatch knows a metric by its name and its whole set of dimensions. */
function identify(name: string, dimensions: string[][]): string {
  return [name, ...dimensions.map((pair) => pair.join('=')).sort()].join(' ');
}

/** Our metrics, as CloudWatch would extract them from these log lines. */
export function emittedMetrics(lines: string[]): Map<string, number[]> {
  const emitted = new Map<string, number[]>();
  for (const line of lines.filter((each) => each.startsWith('{') && each.includes('"_aws"'))) {
    const record = JSON.parse(line);
    for (const { Namespace, Dimensions, Metrics } of record._aws.CloudWatchMetrics) {
      if (Namespace !== NAMESPACE) continue;
      for (const keys of Dimensions) {
        const dimensions = keys.map((key: string) => [key, record[key]]);
        for (const { Name } of Metrics) {
          const metric = identify(Name, dimensions);
          emitted.set(metric, [...(emitted.get(metric) ?? []), record[Name]]);
        }
      }
    }
  }
  return emitted;
}

export function alarmMetrics(template: Template): string[] {
  return template
    .idsOf('AWS::CloudWatch::Alarm')
    .map((id) => template.properties(id))
    .flatMap((alarm) => alarm.Metrics?.flatMap((query: Properties) => query.MetricStat?.Metric ?? []) ?? alarm)
    .filter(({ Namespace }) => Namespace === NAMESPACE)
    .map(({ MetricName, Dimensions = [] }) =>
      identify(
        MetricName,
        Dimensions.map(({ Name, Value }: Properties) => [Name, Value]),
      ),
    );
}

export function dashboardMetrics(template: Template): string[] {
  const { widgets } = JSON.parse(template.property(template.only('AWS::CloudWatch::Dashboard'), 'DashboardBody'));
  return widgets
    .flatMap(({ properties }: Properties) => properties.metrics ?? [])
    .filter(([namespace]: unknown[]) => namespace === NAMESPACE)
    .map((row: unknown[]) => {
      const [, name = '', ...rest] = row.filter((cell) => typeof cell === 'string');
      return identify(
        name,
        rest.flatMap((_, index) => (index % 2 ? [] : [rest.slice(index, index + 2)])),
      );
    });
}
