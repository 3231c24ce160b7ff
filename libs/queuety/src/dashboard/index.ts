export { QueuetyDashboardModule, type QueuetyDashboardOptions } from './queuety-dashboard.module.js';
export type { DashboardPermission } from './permissions.js';
export type { DashboardViewer } from './viewer.js';
