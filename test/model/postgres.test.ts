import { describeModel } from './suite.js';

describeModel('postgres', { first: 101, count: 15 });
