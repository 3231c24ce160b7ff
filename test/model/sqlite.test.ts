import { range } from '../support/app.js';
import { describeModel } from './suite.js';

// Seeds 7, 11 and 13 once found overspent or stuck budgets, and seed 91 a worker that stalled after two crashes.
// Seed 99 found chores that went on after their app had closed.
describeModel('sqlite', [...range(20, 1), 91, 99]);
